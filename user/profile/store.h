/*
 * A database that is being written, for the writer's use alone. It keeps its first failure, after
 * which every call does nothing.
 */
#pragma once

#include "base/error.h"

#include <sqlite3.h>

enum {
	STORE_PAGE_BYTES = 4096,
	STORE_BATCH_ROWS = 64,
	STORE_BATCH_COLUMNS = 11
};

struct store {
	sqlite3 *database;
	char *path;
	char *text; /* room to clean one text in */
	/* It is written for long, so it must survive a power cut, and commits must be cheap. */
	bool durable, checkpointed;
	sqlite3_stmt *begin, *commit;
	int failure;
	struct error error;
};

union store_cell {
	int64_t integer;
	double real;
};

/* Rows of numbers on their way to one table: SQLite takes many at once much faster. */
struct store_batch {
	const char *table;
	unsigned columns;      /* after the ID, which is the row's number */
	unsigned real_columns; /* a bit for each */
	unsigned rows;
	sqlite3_stmt *insert_one, *insert_all;
	union store_cell cells[STORE_BATCH_ROWS * STORE_BATCH_COLUMNS];
};

void store_open(struct store *store, const char *path);
void store_close(struct store *store);
void store_fail_no_memory(struct store *store);

void store_begin(struct store *store);
/* Without `checkpoint`, the main file is brought up to date only now and then. */
void store_commit(struct store *store, bool checkpoint);

/* Runs statements that have no parameters. */
void store_execute(struct store *store, const char *sql);

/*
 * Runs one statement, which is prepared on first use and kept in `*statement`. `types` has a letter
 * for each argument: `i` for an int64_t, `t` for a text or NULL. Texts are cleaned.
 */
void store_run(struct store *store, sqlite3_stmt **statement, const char *sql, const char *types,
	       ...);

/* Returns the cells of a new row, for the caller to fill. */
union store_cell *store_append(struct store *store, struct store_batch *batch);
void store_flush(struct store *store, struct store_batch *batch);

/* Folds the write-ahead log into the file and removes it, unless a reader keeps it open. */
void store_leave_one_file(struct store *store);
