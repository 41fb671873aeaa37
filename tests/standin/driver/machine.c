/* Modes, counts and failures: what a test sets and reads. */
#include "machine.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <sys/mman.h>

struct machine machine = {
#define X(name, value) .modes.name = (value),
	MACHINE_MODES(X)
#undef X
};

__thread struct machine_thread machine_thread;

static _Noreturn void abort_with(const char *prefix, const char *format, va_list arguments)
{
	char message[512];

	vsnprintf(message, sizeof(message), format, arguments);
	dprintf(STDERR_FILENO, "stand-in: %s%s\n", prefix, message);
	abort();
}

void machine_breach(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	abort_with("breach: ", format, arguments);
}

void machine_panic(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	abort_with("", format, arguments);
}

static _Atomic int64_t *find_mode(const char *text, size_t length)
{
#define X(name, value)                                                                             \
	if (length == strlen(#name) && starts_with(text, #name))                                   \
		return &machine.modes.name;
	MACHINE_MODES(X)
#undef X
	machine_panic("there is no mode called '%.*s'", (int)length, text);
}

void standin_set(const char *modes)
{
	while (*(modes += strspn(modes, ", "))) {
		size_t length = strcspn(modes, "=, ");
		_Atomic int64_t *mode = find_mode(modes, length);
		char *end = (char *)modes + length;
		int64_t value = 1;

		if (*end == '=') {
			value = strtoll(end + 1, &end, 0);
			if (end[-1] == '=' || !strchr(", ", *end))
				machine_panic("mode %.*s needs a whole number", (int)length, modes);
		}
		*mode = value;
		modes = end;
	}
}

struct standin_counts standin_counts(void)
{
	return (struct standin_counts){
#define X(name) .name = machine.counts.name,
		STANDIN_COUNTS(X)
#undef X
	};
}

bool standin_callback_enabled(uint32_t domain, uint32_t callback_id)
{
	return domain < CUPTI_CB_DOMAIN_SIZE && callback_id < CALLBACK_IDS_MOST &&
	       machine.callbacks[domain][callback_id];
}

void standin_write_counts(int fd)
{
	char line[2048];
	int length = sprintf(line, "{\"pid\": %d", getpid());

#define X(name) length += sprintf(line + length, ", \"" #name "\": %" PRIu64, machine.counts.name);
	STANDIN_COUNTS(X)
#undef X
	dprintf(fd, "%s}\n", line);
}

static void note_exit(void)
{
	machine.exiting = true;
}

void machine_claim(void)
{
	static _Atomic bool claiming;

	if (atomic_exchange(&claiming, true))
		return;
	*machine.mark = true;
	machine.claimed = true;
	atexit(note_exit);
}

__attribute__((constructor)) static void machine_load(void)
{
	const char *modes = getenv("STANDIN_MODES");
	void *page = mmap(NULL, getpagesize(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			  -1, 0);

	if (page == MAP_FAILED || madvise(page, getpagesize(), MADV_WIPEONFORK))
		machine_panic("cannot map the page that detects forks: %m");
	machine.mark = page;
	if (modes)
		standin_set(modes);
}

/* A destructor runs after the client's exit handler, so the counts include its last flush. */
__attribute__((destructor)) static void machine_report(void)
{
	const char *path = getenv("STANDIN_REPORT");

	if (!path || !machine.claimed || machine_forked())
		return;

	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);

	if (fd < 0)
		machine_panic("cannot write %s: %m", path);
	standin_write_counts(fd);
}
