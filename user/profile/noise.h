/* Decides which differences between two sets of runs are more than chance. See docs/diff.md. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The odds that anything at all in a family stands out when the two sides are alike. */
#define NOISE_FALSE_ALARM_RATE 0.01

/* The deviation between runs that is assumed where no side has two runs to measure it. */
#define NOISE_ASSUMED 0.05

/* One figure's values over each side's runs. A run that lacks it adds nothing. */
struct moments {
	double sum[2], squares[2];
};

static inline void moments_add(struct moments *moments, int side, double value)
{
	moments->sum[side] += value;
	moments->squares[side] += value * value;
}

struct noise_model {
	size_t runs[2];
	bool shares;
	double grain[2];  /* what one sample adds to a value; 0 if values are measured exactly */
	double run_noise; /* the least relative deviation between runs; negative to estimate it */
};

struct noise_test {
	const struct moments *moments;
	double *margin; /* set to the most by which the two means may differ by chance */
};

/* Judges figures that are looked at together, and reorders them. False if memory runs out. */
bool noise_judge(const struct noise_model *model, struct noise_test *tests, size_t count);

/* The odds that Student's t is beyond ±`t`; with 0 degrees of freedom, the normal distribution's.
 */
double noise_tail(double t, size_t freedom);
