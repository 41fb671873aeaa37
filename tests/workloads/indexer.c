/*
 * An ordinary program for compilers to work on while they are profiled. It writes a made-up book,
 * counts and ranks its words, and compresses the ranking.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#define STAGE __attribute__((noinline)) static

enum {
	BOOKS = 8,
	WORDS = 300000,
	SLOTS = 1 << 19,
	LONGEST_WORD = 15,
};

struct entry {
	char word[LONGEST_WORD + 1];
	unsigned count;
};

static void *need(void *pointer)
{
	if (!pointer) {
		perror("indexer");
		exit(1);
	}
	return pointer;
}

STAGE void invent_word(uint64_t *seed, char *word)
{
	static const char consonants[] = "bdfgklmnprstv", vowels[] = "aeiou";

	*seed = *seed * 6364136223846793005U + 1442695040888963407U;
	for (uint64_t bits = *seed >> 20, left = 1 + (*seed >> 62); left; left--, bits /= 65) {
		*word++ = consonants[bits % 13];
		*word++ = vowels[bits / 13 % 5];
	}
	*word = '\0';
}

STAGE void write_book(FILE *file, uint64_t seed)
{
	char word[LONGEST_WORD + 1];

	for (int i = 1; i <= WORDS; i++) {
		invent_word(&seed, word);
		fprintf(file, "%s%c", word, i % 10 ? ' ' : '\n');
		if (i % 10 == 0)
			fflush(file);
	}
}

STAGE struct entry *find_entry(struct entry *table, const char *word)
{
	uint32_t slot = 2166136261U;

	for (const char *letter = word; *letter; letter++)
		slot = (slot ^ *letter) * 16777619U;
	while (table[slot % SLOTS].count && strcmp(table[slot % SLOTS].word, word) != 0)
		slot++;
	return &table[slot % SLOTS];
}

STAGE void count_words(FILE *file, struct entry *table)
{
	char word[LONGEST_WORD + 1] = "";

	rewind(file);
	while (fscanf(file, "%15s", word) == 1) {
		struct entry *entry = find_entry(table, word);

		memcpy(entry->word, word, sizeof(word));
		entry->count++;
	}
}

STAGE int compare_entries(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	return a->count == b->count ? strcmp(a->word, b->word) : (int)b->count - (int)a->count;
}

STAGE size_t rank_words(struct entry *table)
{
	size_t count = 0;

	for (size_t i = 0; i < SLOTS; i++)
		if (table[i].count)
			table[count++] = table[i];
	qsort(table, count, sizeof(*table), compare_entries);
	return count;
}

STAGE size_t compress_ranking(const struct entry *table, size_t count)
{
	uLongf size = compressBound(count * sizeof(*table));
	Bytef *packed = need(malloc(size));

	compress2(packed, &size, (const Bytef *)table, count * sizeof(*table), Z_BEST_SPEED);
	free(packed);
	return size;
}

STAGE size_t index_book(int number)
{
	struct entry *table = need(calloc(SLOTS, sizeof(*table)));
	FILE *file = need(tmpfile());
	size_t size;

	write_book(file, number);
	count_words(file, table);
	size = compress_ranking(table, rank_words(table));
	fclose(file);
	free(table);
	return size;
}

int main(void)
{
	size_t size = 0;

	for (int number = 0; number < BOOKS; number++)
		size += index_book(number);
	printf("Indexed %d books in %zu bytes.\n", BOOKS, size);
	return 0;
}
