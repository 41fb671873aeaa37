#include "base/error.h"

#include <stdarg.h>

int error_set(struct error *error, int code, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(error->message, sizeof(error->message), format, arguments);
	va_end(arguments);
	return code;
}

int error_system(struct error *error, int code, const char *format, ...)
{
	char subject[sizeof(error->message) - 128];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(subject, sizeof(subject), format, arguments);
	va_end(arguments);
	return error_set(error, code, "%s: %s.", subject, strerror(-code));
}

int error_no_memory(struct error *error)
{
	return error_set(error, -ENOMEM, "out of memory.");
}
