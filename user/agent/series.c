#include "agent/series.h"

const char *series_label_name(enum series_label label)
{
	/* Prometheus keeps `job` for itself. */
	static const char *const names[SERIES_LABELS] = { "namespace", "pod",  "container",
							  "slurm_job", "unit", "rank" };

	return names[label];
}

void series_copy_value(char value[SERIES_VALUE_SIZE], const char *text)
{
	size_t size = strnlen(text, SERIES_VALUE_SIZE - 1);

	while (size && (text[size] & 0xc0) == 0x80)
		size--;
	memcpy(value, text, size);
	value[size] = '\0';
}

/* A container that has a name is not told apart by its ID, which changes with each restart. */
static void find_values(const struct container *container, const char *rank,
			char values[SERIES_LABELS][SERIES_VALUE_SIZE])
{
	struct container unnamed = CONTAINER_NONE;

	unnamed.id = container->id;
	series_copy_value(values[SERIES_NAMESPACE], container->namespace);
	series_copy_value(values[SERIES_POD],
			  *container->pod ? container->pod : container->pod_uid);
	if (*container->name)
		series_copy_value(values[SERIES_CONTAINER], container->name);
	else
		series_copy_value(values[SERIES_CONTAINER], container_title(&unnamed).text);
	series_copy_value(values[SERIES_JOB], container->job);
	series_copy_value(values[SERIES_UNIT], *container->id ? "" : container->unit);
	series_copy_value(values[SERIES_RANK], rank ?: "");
}

static bool has_values(const struct series *series, char values[SERIES_LABELS][SERIES_VALUE_SIZE])
{
	for (int i = 0; i < SERIES_LABELS; i++)
		if (strcmp(series->values[i], values[i]) != 0)
			return false;
	return true;
}

static struct series *add(struct series_table *table, char values[SERIES_LABELS][SERIES_VALUE_SIZE],
			  uint64_t hash)
{
	struct series *series;
	size_t size = sizeof(*series);
	char *text;

	for (int i = 0; i < SERIES_LABELS; i++)
		size += strlen(values[i]) + 1;
	if (table->all.count >= table->limit || !array_reserve(&table->all, 1) ||
	    !(series = calloc(1, size)))
		return NULL;
	text = (char *)(series + 1);
	for (int i = 0; i < SERIES_LABELS; i++) {
		series->values[i] = text;
		text = stpcpy(text, values[i]) + 1;
	}
	series->hash = hash;
	return table->all.items[table->all.count++] = series;
}

struct series *series_find(struct series_table *table, const struct container *container,
			   const char *rank, uint64_t now_ns)
{
	char values[SERIES_LABELS][SERIES_VALUE_SIZE];
	struct series *found = NULL;
	uint64_t hash = 0;

	find_values(container, rank, values);
	for (int i = 0; i < SERIES_LABELS; i++)
		hash = hash_bytes(values[i], strlen(values[i]) + 1, hash);
	for (size_t i = 0; i < table->all.count && !found; i++)
		if (table->all.items[i]->hash == hash && has_values(table->all.items[i], values))
			found = table->all.items[i];
	if (!found && !(found = add(table, values, hash))) {
		found = &table->other;
		for (int i = 0; i < SERIES_LABELS; i++)
			found->values[i] = i == SERIES_CONTAINER ? SERIES_OTHER : "";
	}
	found->used_ns = now_ns;
	return found;
}

void series_expire(struct series_table *table, uint64_t now_ns)
{
	size_t kept = 0;

	for (size_t i = 0; i < table->all.count; i++) {
		struct series *series = table->all.items[i];

		/* The clock may have been set back. */
		series->used_ns = MIN(series->used_ns, now_ns);
		if (now_ns - series->used_ns < SERIES_IDLE_NS)
			table->all.items[kept++] = series;
		else
			free(series);
	}
	table->all.count = kept;
}

void series_table_clear(struct series_table *table)
{
	for (size_t i = 0; i < table->all.count; i++)
		free(table->all.items[i]);
	free(table->all.items);
}
