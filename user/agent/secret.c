#include "agent/secret.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/stat.h>

static bool is_printable(const char *text, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if (text[i] < ' ' || text[i] > '~')
			return false;
	return true;
}

bool secret_fits_header(const char *text)
{
	return is_printable(text, strlen(text));
}

static int take(const char *source, const char *text, size_t size, char secret[SECRET_SIZE],
		struct error *error)
{
	const char *end = text + size;

	if (size >= SECRET_SIZE)
		return error_set(error, -E2BIG, "the token in %s is longer than %d bytes.", source,
				 SECRET_SIZE - 1);
	if (size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0)
		text += 3;
	while (text < end && isspace((unsigned char)*text))
		text++;
	while (text < end && isspace((unsigned char)end[-1]))
		end--;
	if (text == end)
		return error_set(error, -EINVAL, "%s holds no token.", source);
	if (!is_printable(text, end - text))
		return error_set(error, -EINVAL,
				 "the token in %s must be one line of printable ASCII.", source);
	memmove(secret, text, end - text);
	secret[end - text] = '\0';
	return 0;
}

int secret_from_file(const char *path, char secret[SECRET_SIZE], struct error *error)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	struct stat status;
	ssize_t size;

	if (fd < 0 || fstat(fd, &status))
		return error_system(error, -errno, "cannot open the token's file %s", path);
	if (!S_ISREG(status.st_mode))
		return error_set(error, -EINVAL,
				 "the token's file %s is not a regular file: it is read again for "
				 "each request.",
				 path);
	size = read(fd, secret, SECRET_SIZE);
	if (size < 0)
		return error_system(error, -errno, "cannot read the token's file %s", path);
	return take(path, secret, size, secret, error);
}

int secret_from_variable(const char *name, char secret[SECRET_SIZE], struct error *error)
{
	const char *text = getenv(name) ?: "";

	return take(name, text, strlen(text), secret, error);
}

void secret_wipe_variable(const char *name)
{
	size_t length = strlen(name);

	for (char **entry = environ; entry && *entry; entry++)
		if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
			explicit_bzero(*entry + length + 1, strlen(*entry + length + 1));
	unsetenv(name);
}
