#include "agent/slice.h"

#include "agent/history.h"
#include "agent/slice_rows.h"
#include "base/clock.h"
#include "profile/input.h"

/* So that sums of a damaged file's numbers cannot overflow. */
#define NUMBER_LIMIT (INT64_C(1) << 61)

#define LONGEST_SPAN_NS (UINT64_C(8) * 24 * 3600 * NS_PER_SECOND) /* more than --rotate allows */

static const struct {
	const char *name, *time;
} tables[SLICE_METRICS] = {
	[METRIC_CPU] = { "samples", "time_ns" },
	[METRIC_GPU] = { "operations", "start_ns" },
	[METRIC_WAIT] = { "waits", "start_ns" },
};

struct open_file {
	sqlite3 *database;
	int failure;
	int64_t offset_ns;
	bool complete;
	uint64_t start_ns;
	struct slice_mark end;
};

/* Returns `fallback` if the query gives no number. */
static int64_t ask(struct open_file *file, const char *sql, int64_t fallback)
{
	sqlite3_stmt *row = NULL;
	int result = sqlite3_prepare_v2(file->database, sql, -1, &row, NULL) ?: sqlite3_step(row);

	if (result == SQLITE_ROW && sqlite3_column_type(row, 0) != SQLITE_NULL)
		fallback = MAX(MIN(sqlite3_column_int64(row, 0), NUMBER_LIMIT), -NUMBER_LIMIT);
	else if (result != SQLITE_ROW && result != SQLITE_DONE)
		file->failure = result == SQLITE_NOMEM ? -ENOMEM : -EIO;
	sqlite3_finalize(row);
	return fallback;
}

static uint64_t ask_time(struct open_file *file, const char *sql)
{
	int64_t wall_ns = ask(file, sql, 0) + file->offset_ns;

	return MAX(wall_ns, 0);
}

/* The caller closes the database, even after a failure. */
static int open_file(int folder, const struct history_file *entry, struct open_file *file)
{
	struct error error;
	char text[128];

	*file = (struct open_file){ .end.sequence = entry->sequence };
	snprintf(text, sizeof(text), "/proc/self/fd/%d/%s", folder, entry->name);
	file->failure = input_open(text, &file->database, &error);
	if (file->failure)
		return file->failure;
	if (!input_has_plain_table(file->database, "recording"))
		return -EIO;
	file->offset_ns = ask(file, "SELECT wall_offset_ns FROM recording", 0);
	file->complete = ask(file, "SELECT complete FROM recording", 0);
	file->start_ns = ask_time(file, "SELECT start_ns FROM recording");
	/* A damaged span would make slices without end. */
	file->end.wall_ns = ask_time(file, "SELECT end_ns FROM recording");
	file->end.wall_ns = MIN(file->end.wall_ns, file->start_ns + LONGEST_SPAN_NS);
	for (int i = 0; i < SLICE_METRICS; i++) {
		int64_t last;

		snprintf(text, sizeof(text), "SELECT max(id) FROM %s", tables[i].name);
		last = input_has_plain_table(file->database, tables[i].name) ? ask(file, text, 0)
									     : 0;
		file->end.rows[i] = MAX(last, 0);
	}
	return file->failure;
}

int slice_find_end(int folder, struct slice_mark *end)
{
	struct history_list list = { 0 };
	struct open_file file = { 0 };
	int result = history_list(folder, &list);

	*end = (struct slice_mark){ 0 };
	if (!result && list.files.count) {
		const struct history_file *last = &list.files.items[list.files.count - 1];

		if (open_file(folder, last, &file) || file.complete)
			end->sequence = last->sequence + 1;
		else
			*end = file.end;
	}
	sqlite3_close(file.database);
	free(list.files.items);
	return result;
}

/* Rows are only roughly in order of time: the slice ends at the first that is past its end. */
static uint64_t find_last_row(struct open_file *file, const struct slice *slice, int metric)
{
	uint64_t last = MIN(file->end.rows[metric], slice->from.rows[metric] + SLICE_ROW_LIMIT);
	char sql[200];

	if (slice->to.wall_ns >= file->end.wall_ns || last <= slice->from.rows[metric])
		return MAX(last, slice->from.rows[metric]);
	snprintf(sql, sizeof(sql),
		 "SELECT id - 1 FROM %s WHERE id > %lu AND id <= %lu AND %s >= %ld LIMIT 1",
		 tables[metric].name, slice->from.rows[metric], last, tables[metric].time,
		 (int64_t)slice->to.wall_ns - file->offset_ns);
	return ask(file, sql, last);
}

static bool has_rows_after(const struct open_file *file, const struct slice_mark *mark)
{
	for (int i = 0; i < SLICE_METRICS; i++)
		if (file->end.rows[i] > mark->rows[i])
			return true;
	return false;
}

static void choose_end(struct open_file *file, uint64_t span_ns, struct slice *slice)
{
	struct slice_mark *to = &slice->to;
	int fullest = -1;
	char sql[128];

	/* Commits and pushes do not keep step, which should leave no sliver behind. */
	to->sequence = slice->from.sequence;
	to->wall_ns = file->end.wall_ns <= slice->start_ns + span_ns * 3 / 2 + NS_PER_SECOND ||
				      !has_rows_after(file, &slice->from)
			      ? MAX(file->end.wall_ns, slice->start_ns)
			      : slice->start_ns + span_ns;
	for (int i = 0; i < SLICE_METRICS; i++) {
		uint64_t limit = slice->from.rows[i] + SLICE_ROW_LIMIT, reached_ns;

		if (file->end.rows[i] <= limit)
			continue;
		snprintf(sql, sizeof(sql), "SELECT %s FROM %s WHERE id = %lu", tables[i].time,
			 tables[i].name, limit);
		reached_ns = ask_time(file, sql);
		if (reached_ns < to->wall_ns) {
			to->wall_ns = MAX(reached_ns, slice->start_ns);
			fullest = i;
		}
	}
	for (int i = 0; i < SLICE_METRICS; i++)
		to->rows[i] = i == fullest ? slice->from.rows[i] + SLICE_ROW_LIMIT
					   : find_last_row(file, slice, i);
}

static int read_file(const struct slice_request *request, struct open_file *file, bool is_last,
		     struct slice *slice)
{
	/* The clock may have been set back since the file before. */
	slice->start_ns =
		slice_mark_has_rows(&slice->from) || slice->from.wall_ns <= file->end.wall_ns
			? MAX(slice->from.wall_ns, file->start_ns)
			: file->start_ns;
	if (!slice->to.sequence)
		choose_end(file, request->span_ns, slice);
	slice->end_ns = MAX(slice->to.wall_ns, slice->start_ns);
	slice->next = slice->to;
	slice->more = slice->to.wall_ns < file->end.wall_ns || has_rows_after(file, &slice->to);
	if (!slice->more && (file->complete || !is_last)) {
		slice->next = (struct slice_mark){ .sequence = slice->to.sequence + 1,
						   .wall_ns = slice->end_ns };
		slice->more = !is_last;
	}
	if (file->failure || !slice_count_events(slice) || slice->end_ns < request->oldest_ns)
		return file->failure;
	return slice_rows_read(file->database, file->offset_ns, request->with_stacks, slice);
}

/* Moves on to `next`, past files that are gone or cannot be read. */
static void pass_over(struct slice *slice, const struct history_file *next, enum slice_miss miss)
{
	uint64_t reached_ns = slice->from.wall_ns;

	slice->to = (struct slice_mark){ 0 };
	slice->next = (struct slice_mark){ .sequence = next->sequence, .wall_ns = next->start_ns };
	slice->more = true;
	/* A name gives its time to the second, and nothing that was missed may count as none. */
	if (reached_ns)
		slice->missed_ns[miss] =
			MAX(next->start_ns - (int64_t)reached_ns, (int64_t)NS_PER_SECOND);
}

int slice_read(const struct slice_request *request, struct slice *slice)
{
	struct history_list list = { 0 };
	/* Listed first: a file that has a successor now will not grow after it is read. */
	int result = history_list(request->folder, &list);
	AUTO_FREE struct history_file *files = list.files.items;
	struct open_file file;
	size_t at = 0;
	bool is_last;

	slice->next = slice->from;
	while (at < list.files.count && files[at].sequence < slice->from.sequence)
		at++;
	if (result || at == list.files.count)
		return result;
	if (files[at].sequence != slice->from.sequence) {
		pass_over(slice, &files[at], MISS_DELETED);
		return 0;
	}
	is_last = at + 1 == list.files.count;
	result = open_file(request->folder, &files[at], &file)
			 ?: read_file(request, &file, is_last, slice);
	sqlite3_close(file.database);
	if (!result || is_last || result == -ENOMEM)
		return result;
	slice->from.wall_ns = slice->from.wall_ns ?: (uint64_t)files[at].start_ns;
	pass_over(slice, &files[at + 1], result == -ENOENT ? MISS_DELETED : MISS_UNREADABLE);
	return 0;
}

uint64_t slice_count_events(const struct slice *slice)
{
	uint64_t count = 0;

	for (int i = 0; i < SLICE_METRICS && slice->to.sequence; i++)
		count += slice->to.rows[i] - slice->from.rows[i];
	return count;
}

const char *slice_miss_name(enum slice_miss miss)
{
	return miss == MISS_DELETED ? "deleted" : "unreadable";
}
