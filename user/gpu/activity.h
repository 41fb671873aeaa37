/* What each launching thread was doing, from its samples, its waits or a trace's frames. */
#pragma once

#include "profile/profile.h"

struct sighting {
	uint64_t start_ns, end_ns; /* a timer's sample lasts 1 ns */
	uint64_t weight_ns;	   /* the time that it stands for */
	uint32_t stack;
};

/* Rows of the profile, in order of time. A trace has too many for them to be copied. */
typedef ARRAY(uint64_t) sighting_list;

/* One thread, under all its names and in all the recordings. */
struct activity {
	sighting_list measured; /* long waits, and a trace's frames */
	sighting_list sampled;	/* the timer's samples, and the short waits that were drawn */
	uint64_t period_ns;	/* of the timer, or 0 in a trace */
	uint64_t first_ns;	/* of its first sighting or launch */
	bool has_waits;		/* its recording has some */
};

struct activities {
	ARRAY(struct activity) threads;
	uint32_t *places; /* by thread: 1 + its index, or 0 if it launched nothing */
};

/* False if memory runs out. Clear it even then. */
bool activities_init(struct activities *activities, const struct profile *profile);
void activities_clear(struct activities *activities);

struct sighting sighting_at(const struct profile *profile, const sighting_list *list, size_t index);

/* Returns the index of the first that ends after `time_ns`. It is quickest near `hint`. */
size_t sightings_find(const struct profile *profile, const sighting_list *list, uint64_t time_ns,
		      size_t hint);
