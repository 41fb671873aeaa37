#include "profile/input.h"

#include "profile/schema.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/stat.h>

/* Places in SQLite's file header. */
enum {
	HEADER_SIZE = 100,
	HEADER_WRITE_VERSION = 18, /* 2 in WAL mode, and 1 otherwise */
	HEADER_READ_VERSION = 19,
};

static const char magic[] = "SQLite format 3";

static ssize_t read_fully(int fd, unsigned char *bytes, size_t size)
{
	size_t done = 0;

	while (done < size) {
		ssize_t count = TEMP_FAILURE_RETRY(read(fd, bytes + done, size - done));

		if (count <= 0)
			return count ? -errno : (ssize_t)done;
		done += count;
	}
	return done;
}

static int read_header(int fd, const char *path, unsigned char *header, struct error *error)
{
	ssize_t size = read_fully(fd, header, HEADER_SIZE);

	if (size < 0)
		return error_system(error, size, "cannot read %s", path);
	if (!size)
		return error_set(error, -EINVAL, "%s is empty, not a recording.", path);
	if (size >= 2 && header[0] == 0x1f && header[1] == 0x8b)
		return error_set(error, -EINVAL,
				 "%s is compressed.\nIf it is a recording, try "
				 "`zcat FILE | stackfuse report -`.",
				 path);
	if (memcmp(header, magic, MIN((size_t)size, sizeof(magic))) != 0)
		return error_set(error, -EINVAL,
				 "%s is not a stackfuse recording.\n"
				 "Give the .db file that `stackfuse record` wrote.",
				 path);
	if (size < HEADER_SIZE)
		return error_set(error, -EIO, "%s is damaged: it ends within its header.", path);
	return 0;
}

/* SQLite cannot seek in a pipe, so it is given a copy in memory. */
static int open_stream(int fd, const char *path, const unsigned char *header, sqlite3 **database,
		       struct error *error)
{
	enum {
		LIMIT = 1 << 30
	};
	size_t size = HEADER_SIZE;
	unsigned char *bytes = NULL;

	for (size_t room = 1 << 16; !bytes || size == room / 2; room *= 2) {
		unsigned char *more = room <= LIMIT ? sqlite3_realloc64(bytes, room) : NULL;
		ssize_t count = more ? read_fully(fd, more + size, room - size) : -EFBIG;

		if (count < 0) {
			sqlite3_free(more ?: bytes);
			return error_system(error, count, "cannot read %s as a stream", path);
		}
		bytes = more;
		size += count;
	}
	memcpy(bytes, header, HEADER_SIZE);
	bytes[HEADER_WRITE_VERSION] = bytes[HEADER_READ_VERSION] = 1;
	if (sqlite3_open(":memory:", database) != SQLITE_OK) {
		sqlite3_free(bytes);
		return error_no_memory(error);
	}
	if (sqlite3_deserialize(*database, "main", bytes, size, size,
				SQLITE_DESERIALIZE_FREEONCLOSE | SQLITE_DESERIALIZE_READONLY))
		return error_no_memory(error);
	return 0;
}

static int open_file(const char *real_path, bool immutable, sqlite3 **database)
{
	char uri[3 * PATH_MAX + 32], *end = stpcpy(uri, "file:");

	for (const unsigned char *c = (const unsigned char *)real_path; *c; c++)
		end += sprintf(end, isalnum(*c) || *c == '/' ? "%c" : "%%%02x", *c);
	stpcpy(end, immutable ? "?immutable=1" : "");
	return sqlite3_open_v2(uri, database,
			       SQLITE_OPEN_READONLY | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, NULL);
}

static int begin(sqlite3 *database)
{
	sqlite3_busy_timeout(database, 5000);
	sqlite3_limit(database, SQLITE_LIMIT_LENGTH, 16 * SCHEMA_TEXT_LIMIT);
	sqlite3_drop_modules(database, NULL);
	sqlite3_db_config(database, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
	sqlite3_db_config(database, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
	/* Nothing is written. This makes SQLite read what is left of a file that was cut short. */
	sqlite3_db_config(database, SQLITE_DBCONFIG_WRITABLE_SCHEMA, 1, NULL);
	return sqlite3_exec(database, "PRAGMA cell_size_check = ON; BEGIN; PRAGMA user_version",
			    NULL, NULL, NULL);
}

static int begin_file(const char *real_path, sqlite3 **database)
{
	char log[PATH_MAX + 8];
	struct stat status;

	/*
	 * Only a live or killed recording has a log. The recorder copies the log into the main file
	 * each second, so that file serves alone where the log cannot be used, as in a read-only
	 * folder. Opened as immutable, it also gets no log made beside it.
	 */
	snprintf(log, sizeof(log), "%s-wal", real_path);
	if (lstat(log, &status) == 0 && S_ISREG(status.st_mode)) {
		if (open_file(real_path, false, database) == SQLITE_OK &&
		    begin(*database) == SQLITE_OK)
			return SQLITE_OK;
		sqlite3_close(*database);
	}
	return open_file(real_path, true, database) ?: begin(*database);
}

static int read_number(sqlite3 *database, const char *sql)
{
	sqlite3_stmt *statement;
	int number = -1;

	if (sqlite3_prepare_v2(database, sql, -1, &statement, NULL) == SQLITE_OK &&
	    sqlite3_step(statement) == SQLITE_ROW)
		number = sqlite3_column_int(statement, 0);
	sqlite3_finalize(statement);
	return number;
}

static int check_marks(sqlite3 *database, const char *path, struct error *error)
{
	int version = read_number(database, "PRAGMA user_version");

	if (read_number(database, "PRAGMA application_id") != SCHEMA_APPLICATION_ID)
		return error_set(error, -EINVAL,
				 "%s is an SQLite database, but not a stackfuse recording.", path);
	if (version > SCHEMA_VERSION)
		return error_set(error, -ENOTSUP,
				 "%s has format version %d, and this stackfuse reads up to %d.\n"
				 "Open it with a newer stackfuse.",
				 path, version, SCHEMA_VERSION);
	if (version < 1)
		return error_set(error, -EIO, "%s is damaged: it has no format version.", path);
	return 0;
}

int input_open(const char *path, sqlite3 **database, struct error *error)
{
	bool standard = strcmp(path, "-") == 0;
	AUTO_CLOSE int fd = standard ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
	unsigned char header[HEADER_SIZE];
	char real_path[PATH_MAX];
	struct stat status;
	int result;

	*database = NULL;
	if (standard)
		path = "standard input";
	if (fd < 0 || fstat(fd, &status) < 0)
		return error_system(error, -errno, "cannot open %s", path);
	result = read_header(fd, path, header, error);
	if (result)
		return result;
	if (!standard && S_ISREG(status.st_mode) && realpath(path, real_path)) {
		/* Closing it later would drop the locks that SQLite takes on the same file. */
		close(take_fd(&fd));
		result = begin_file(real_path, database);
	} else {
		result = open_stream(fd, path, header, database, error) ?: begin(*database);
	}
	if (result > 0)
		return error_set(error, -EIO, "%s is damaged: %s.", path, sqlite3_errstr(result));
	return result ?: check_marks(*database, path, error);
}

bool input_has_plain_table(sqlite3 *database, const char *table)
{
	enum {
		COLUMN_HIDDEN = 6
	};
	sqlite3_stmt *columns;
	bool plain = true;
	char sql[64];

	if (sqlite3_table_column_metadata(database, "main", table, NULL, NULL, NULL, NULL, NULL,
					  NULL) != SQLITE_OK)
		return false;
	snprintf(sql, sizeof(sql), "PRAGMA table_xinfo(%s)", table);
	if (sqlite3_prepare_v2(database, sql, -1, &columns, NULL) != SQLITE_OK)
		return false;
	while (sqlite3_step(columns) == SQLITE_ROW)
		plain &= sqlite3_column_int(columns, COLUMN_HIDDEN) == 0;
	return sqlite3_finalize(columns) == SQLITE_OK && plain;
}
