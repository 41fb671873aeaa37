/*
 * A difference must pass two tests. Student's t, on the figure's own spread between runs, covers
 * whatever makes runs differ. But among hundreds of figures some have a tiny spread by luck, so it
 * must also exceed a floor: the noise of sampling, plus the spread that is typical of the family.
 * The level of both comes from Benjamini and Hochberg's procedure.
 */
#include "profile/noise.h"

#include "base/common.h"

#include <math.h>

enum {
	LEAST_FOR_TYPICAL = 20, /* figures, for their median spread to mean anything */
	BISECTIONS = 60,
};

struct figure {
	double difference, variance; /* the latter of one run, as measured */
	double counting, scale;	     /* sampling's variance; what a relative deviation is of */
	double key;
};

double noise_tail(double t, size_t freedom)
{
	double angle, term, sum = 0;

	if (!freedom)
		return erfc(t / M_SQRT2);
	angle = atan(t / sqrt(freedom));
	term = freedom % 2 ? cos(angle) : 1;
	for (size_t power = freedom % 2; power + 2 <= freedom; power += 2) {
		sum += term;
		term *= cos(angle) * cos(angle) * (power + 1) / (power + 2);
	}
	sum *= sin(angle);
	return 1 - (freedom % 2 ? (angle + sum) * M_2_PI : sum);
}

static double critical_value(double level, size_t freedom)
{
	double low = 0, high = M_PI_2;

	for (int i = 0; i < BISECTIONS; i++) {
		double middle = (low + high) / 2;

		*(noise_tail(tan(middle), freedom) > level ? &low : &high) = middle;
	}
	return tan(high);
}

static size_t freedom_of(const struct noise_model *model)
{
	return model->runs[0] + model->runs[1] - 2;
}

static struct figure measure(const struct noise_model *model, const struct moments *moments)
{
	double runs = model->runs[0] + model->runs[1], scatter = 0;
	double mean = (moments->sum[0] + moments->sum[1]) / runs;
	struct figure figure = {
		.difference =
			fabs(moments->sum[1] / model->runs[1] - moments->sum[0] / model->runs[0]),
		/* A share near 1 has little room to move. The last term is for rounding. */
		.scale = model->shares ? mean * MAX(1 - mean, 0) + 1e-9 : mean,
	};

	for (int side = 0; side < 2; side++)
		scatter += moments->squares[side] -
			   moments->sum[side] * moments->sum[side] / model->runs[side];
	/* Two single runs have only their difference to go by: most figures did not change. */
	figure.variance = freedom_of(model) ? MAX(scatter, 0) / freedom_of(model)
					    : figure.difference * figure.difference / 2;
	/* Weighed as each side's mean counts in the difference. */
	figure.counting = figure.scale *
			  (model->grain[0] * model->runs[1] + model->grain[1] * model->runs[0]) /
			  runs;
	return figure;
}

static int compare_keys(const void *left, const void *right)
{
	const struct figure *a = left, *b = right;

	return (a->key > b->key) - (a->key < b->key);
}

/* The relative deviation, beyond sampling's, at which half of the figures vary more than expected.
 */
static double typical_noise(const struct noise_model *model, struct figure *figures, size_t count)
{
	/* The median of a measured variance, for a true one of 1 (Wilson and Hilferty). */
	double median = pow(1 - 2 / (9.0 * (freedom_of(model) ?: 1)), 3);
	double least = freedom_of(model) ? 0 : NOISE_ASSUMED;

	if (model->run_noise >= 0)
		return model->run_noise;
	if (count < LEAST_FOR_TYPICAL)
		return least;
	for (struct figure *figure = figures; figure < figures + count; figure++)
		figure->key = MAX(figure->variance / median - figure->counting, 0) /
			      (figure->scale * figure->scale);
	qsort(figures, count, sizeof(*figures), compare_keys);
	return MAX(sqrt(figures[count / 2].key), least);
}

/* The standard errors of the difference: by the figure's own spread, and by the floor. */
static void find_errors(const struct noise_model *model, const struct figure *figure, double noise,
			double *own, double *least)
{
	double spread = 1.0 / model->runs[0] + 1.0 / model->runs[1];

	noise = MAX(noise, 1e-9);
	*own = freedom_of(model) ? sqrt(spread * figure->variance) : 0;
	*least = sqrt(spread * (figure->counting + noise * noise * figure->scale * figure->scale));
}

static double find_level(const struct noise_model *model, struct figure *figures, size_t count,
			 double noise)
{
	size_t found = count;

	for (struct figure *figure = figures; figure < figures + count; figure++) {
		double own, least;

		find_errors(model, figure, noise, &own, &least);
		figure->key =
			MAX(noise_tail(figure->difference / least, 0),
			    own ? noise_tail(figure->difference / own, freedom_of(model)) : 0);
	}
	qsort(figures, count, sizeof(*figures), compare_keys);
	while (found > 1 && figures[found - 1].key >= NOISE_FALSE_ALARM_RATE * found / count)
		found--;
	return NOISE_FALSE_ALARM_RATE * found / count;
}

static int compare_tests(const void *left, const void *right)
{
	const struct moments *a = ((const struct noise_test *)left)->moments;
	const struct moments *b = ((const struct noise_test *)right)->moments;

	for (int side = 0; side < 2; side++) {
		if (a->sum[side] != b->sum[side])
			return a->sum[side] < b->sum[side] ? -1 : 1;
		if (a->squares[side] != b->squares[side])
			return a->squares[side] < b->squares[side] ? -1 : 1;
	}
	return 0;
}

bool noise_judge(const struct noise_model *model, struct noise_test *tests, size_t count)
{
	AUTO_FREE struct figure *figures = calloc(count + 1, sizeof(*figures));
	double noise, level, t, z;
	size_t distinct = 0;

	if (!figures || !count)
		return figures;
	/* A chain of wrappers has the same values all along, and is one test. */
	qsort(tests, count, sizeof(*tests), compare_tests);
	for (size_t i = 0; i < count; i++)
		if (!i || compare_tests(&tests[i - 1], &tests[i]))
			figures[distinct++] = measure(model, tests[i].moments);
	for (size_t i = 0; i < distinct; i++)
		figures[i].scale = figures[i].scale ?: 1e-9;
	noise = typical_noise(model, figures, distinct);
	level = find_level(model, figures, distinct, noise);
	t = critical_value(level, freedom_of(model));
	z = critical_value(level, 0);
	for (size_t i = 0; i < count; i++) {
		struct figure figure = measure(model, tests[i].moments);
		double own, least;

		find_errors(model, &figure, noise, &own, &least);
		*tests[i].margin = MAX(t * own, z * least);
	}
	return true;
}
