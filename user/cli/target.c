#include "cli/target.h"

#include "base/hash_map.h"
#include "base/text.h"
#include "process/descendants.h"

#include <sys/stat.h>

static const char *const selector_words[] = {
	[SELECT_CGROUP] = "cgroup",
	[SELECT_CONTAINER] = "container",
	[SELECT_POD] = "pod",
};

bool target_has_option(int option)
{
	return option == 'a' || option == 'p' ||
	       (option >= TARGET_OPTION_CGROUP && option <= TARGET_OPTION_HOST_ROOT);
}

static int add_pids(struct target *target, const char *value, struct error *error)
{
	AUTO_FREE char *copy = strdup(value);
	char *rest = copy;
	struct procfs_thread thread;
	uint64_t pid;

	if (!copy)
		return error_no_memory(error);
	for (char *word; (word = strsep(&rest, ", \n"));) {
		if (!word[0] && (rest || target->pids.ids.count))
			continue;
		if (!text_to_number(word, 1, INT32_MAX, &pid))
			return error_set(error, -EINVAL,
					 "-p takes process IDs, such as 12 or 12,34, not \"%s\".",
					 value);
		/* People copy thread IDs from top. */
		if (procfs_read_thread(pid, &thread))
			pid = thread.pid;
		if (!array_push(&target->pids.ids, pid))
			return error_no_memory(error);
	}
	return 0;
}

static int add_selector(struct target *target, enum cgroup_selector_kind kind, const char *value,
			struct error *error)
{
	if (!*value)
		return error_set(error, -EINVAL, "--%s needs a value that is not empty.",
				 selector_words[kind]);
	return array_push(&target->cgroups.selectors,
			  (struct cgroup_selector){ kind, value, false })
		       ? 0
		       : error_no_memory(error);
}

int target_option(struct target *target, int option, const char *value, struct error *error)
{
	struct stat status;

	switch (option) {
	case 'a':
		target->all = true;
		return 0;
	case 'p':
		return add_pids(target, value, error);
	case TARGET_OPTION_CGROUP:
		return add_selector(target, SELECT_CGROUP, value, error);
	case TARGET_OPTION_CONTAINER:
		return add_selector(target, SELECT_CONTAINER, value, error);
	case TARGET_OPTION_POD:
		return add_selector(target, SELECT_POD, value, error);
	default:
		target->cgroups.host_root = value;
		if (stat(value, &status) == 0 ? S_ISDIR(status.st_mode) : errno == EACCES)
			return 0;
		return error_set(error, -EINVAL, "--host-root takes a folder, not \"%s\".", value);
	}
}

void target_print_help(void)
{
	puts("  -p, --pid PID[,PID]     running processes, their threads and their descendants\n"
	     "  --cgroup PATH           a cgroup and those below it, also ones made later\n"
	     "  --container NAME|ID     a container, by name or by the start of its ID\n"
	     "  --pod [NAMESPACE/]NAME  a pod's containers; these three may be repeated\n"
	     "  -a, --all               every process in this PID namespace and below\n"
	     "  --host-root DIR         where the host's /run and /var are, for containers' names");
}

const char *target_find_conflict(const struct target *target)
{
	if (target->all && target->pids.ids.count)
		return "-a and -p cannot be used together.";
	if (target->cgroups.selectors.count && (target->all || target->pids.ids.count))
		return "--cgroup, --container and --pod cannot be used with -a or -p.";
	return NULL;
}

int target_resolve(struct target *target, struct capture_options *capture, struct error *error)
{
	capture->all = target->all;
	capture->cgroups = &target->cgroups;
	return cgroup_scope_resolve(&target->cgroups, error);
}

static int append(void *context, uint32_t pid)
{
	struct id_list *pids = context;

	return array_push(&pids->ids, pid) ? 0 : -ENOMEM;
}

int target_list_processes(const struct target *target, struct id_list *pids)
{
	struct id_list found = { 0 };
	struct hash_map seen = { 0 };
	int result;

	if (target->all)
		result = procfs_list_processes(&found);
	else if (target->pids.ids.count)
		result = descendants_visit(&target->pids, append, &found);
	else
		result = cgroup_scope_list_processes(&target->cgroups, &found);
	for (size_t i = 0; !result && i < found.ids.count; i++) {
		uint32_t pid = found.ids.items[i];

		if (!hash_map_get(&seen, pid))
			result = hash_map_put(&seen, pid, 1) ? append(pids, pid) : -ENOMEM;
	}
	hash_map_clear(&seen);
	free(found.ids.items);
	return result;
}

char *target_describe(const struct target *target)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return NULL;
	if (target->all)
		fputs("all processes", out);
	for (size_t i = 0; i < target->pids.ids.count; i++)
		fprintf(out, "%s%u", i ? "," : "PID ", target->pids.ids.items[i]);
	for (size_t i = 0; i < target->cgroups.selectors.count; i++) {
		const struct cgroup_selector *selector = &target->cgroups.selectors.items[i];

		fprintf(out, "%s%s %s", i ? ", " : "", selector_words[selector->kind],
			selector->text);
	}
	fclose(out);
	return text;
}

void target_clear(struct target *target)
{
	free(target->pids.ids.items);
	cgroup_scope_clear(&target->cgroups);
	*target = (struct target){ 0 };
}
