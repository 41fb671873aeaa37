#include "binary/cache.h"

#include "base/clock.h"
#include "base/common.h"

enum {
	MOST_UNUSED = 128
};
#define UNUSED_LIFE_NS (2 * NS_PER_SECOND)
#define SYSTEM_LIFE_NS (60 * NS_PER_SECOND)
#define SYSTEM_FOLDER "/usr/"

struct binary_cache {
	struct hash_map by_key;
	struct binary *unused[MOST_UNUSED]; /* oldest first */
	size_t unused_count;
	uint64_t time_ns;
	dev_t system_device; /* 0 unless its files are kept longer */
	void (*retire)(void *context, struct binary *binary);
	void *context;
};

struct identity {
	uint64_t device, inode, size, seconds, nanoseconds;
};

static struct identity identify(const struct stat *status)
{
	return (struct identity){ status->st_dev, status->st_ino, status->st_size,
				  status->st_ctim.tv_sec, status->st_ctim.tv_nsec };
}

/* A file's earlier contents are never sought again, so its latest take their place. */
static uint64_t key_of(const struct binary_cache *cache, uint64_t device, uint64_t inode)
{
	const uint64_t words[] = { device, inode };

	return hash_bytes(words, sizeof(words), (uintptr_t)cache);
}

struct binary_cache *binary_cache_new(void (*retire)(void *context, struct binary *binary),
				      void *context)
{
	struct binary_cache *cache = calloc(1, sizeof(*cache));

	if (cache)
		*cache = (struct binary_cache){ .retire = retire, .context = context };
	return cache;
}

static void retire(struct binary_cache *cache, struct binary *binary)
{
	if (hash_map_get_pointer(&cache->by_key, binary->key) == binary)
		hash_map_remove(&cache->by_key, binary->key);
	if (cache->retire)
		cache->retire(cache->context, binary);
	else
		binary_free(binary);
}

static struct binary *take_unused(struct binary_cache *cache, size_t index)
{
	struct binary *binary = cache->unused[index];

	memmove(&cache->unused[index], &cache->unused[index + 1],
		(--cache->unused_count - index) * sizeof(binary));
	return binary;
}

void binary_cache_free(struct binary_cache *cache)
{
	if (!cache)
		return;
	while (cache->unused_count)
		retire(cache, take_unused(cache, 0));
	hash_map_clear(&cache->by_key);
	free(cache);
}

struct binary *binary_cache_peek(const struct binary_cache *cache, uint64_t device, uint64_t inode)
{
	return hash_map_get_pointer(&cache->by_key, key_of(cache, device, inode));
}

struct binary *binary_cache_find(struct binary_cache *cache, const struct stat *status)
{
	struct binary *binary = binary_cache_peek(cache, status->st_dev, status->st_ino);
	struct identity wanted = identify(status), found;

	if (!binary || binary->changed)
		return NULL;
	found = identify(&binary->status);
	if (memcmp(&wanted, &found, sizeof(found)) != 0)
		return NULL;
	for (size_t i = cache->unused_count; !binary->users && i--;) {
		if (cache->unused[i] == binary) {
			take_unused(cache, i);
			break;
		}
	}
	binary->users++;
	return binary;
}

struct binary *binary_cache_add(struct binary_cache *cache, int fd, const char *path)
{
	struct binary *binary = binary_new(fd, path);

	if (!binary)
		return NULL;
	binary->users = 1;
	binary->key = key_of(cache, binary->status.st_dev, binary->status.st_ino);
	/* If this fails, the file is only not shared. */
	if (fd >= 0)
		hash_map_put_pointer(&cache->by_key, binary->key, binary);
	return binary;
}

void binary_cache_release(struct binary_cache *cache, struct binary *binary)
{
	if (!binary || --binary->users)
		return;
	if (cache->unused_count == MOST_UNUSED)
		retire(cache, take_unused(cache, 0));
	binary->unused_since_ns = cache->time_ns;
	cache->unused[cache->unused_count++] = binary;
}

void binary_cache_keep_system_files(struct binary_cache *cache)
{
	struct stat status;

	if (stat(SYSTEM_FOLDER, &status) == 0)
		cache->system_device = status.st_dev;
}

static uint64_t life_ns(const struct binary_cache *cache, const struct binary *binary)
{
	return binary->fd >= 0 && binary->status.st_dev == cache->system_device &&
			       starts_with(binary->path, SYSTEM_FOLDER)
		       ? SYSTEM_LIFE_NS
		       : UNUSED_LIFE_NS;
}

void binary_cache_expire(struct binary_cache *cache, uint64_t time_ns)
{
	cache->time_ns = time_ns;
	for (size_t i = 0; i < cache->unused_count;) {
		if (cache->unused[i]->unused_since_ns + life_ns(cache, cache->unused[i]) <= time_ns)
			retire(cache, take_unused(cache, i));
		else
			i++;
	}
}
