#include "unit.h"

#include "profile/noise.h"

#include <math.h>

enum {
	FIGURES = 50,
	TRIALS = 2000,
};

static double draw_normal(uint64_t *seed)
{
	double radius = ((test_random(seed) >> 11) + 1) * 0x1p-53;

	return sqrt(-2 * log(radius)) * cos(2 * M_PI * (test_random(seed) >> 11) * 0x1p-53);
}

/*
 * Returns in how many trials anything stood out. Figures vary by 2% to 12% of their own and by
 * `shared` together, and the first five rise by `rise`.
 */
static int count_alarms(size_t before, size_t after, double shared, double rise)
{
	const struct noise_model model = { .runs = { before, after }, .run_noise = -1 };
	uint64_t seed = 1;
	int alarms = 0;

	for (int trial = 0; trial < TRIALS; trial++) {
		struct moments moments[FIGURES] = { 0 };
		struct noise_test tests[FIGURES];
		double margins[FIGURES];
		bool any = false;

		for (size_t run = 0; run < before + after; run++) {
			double speed = 1 + shared * draw_normal(&seed);

			for (int i = 0; i < FIGURES; i++)
				moments_add(&moments[i], run >= before,
					    speed * (1 + (0.02 + 0.002 * i) * draw_normal(&seed)) *
						    (run >= before && i < 5 ? 1 + rise : 1));
		}
		for (int i = 0; i < FIGURES; i++)
			tests[i] = (struct noise_test){ &moments[i], &margins[i] };
		assert_true(noise_judge(&model, tests, FIGURES));
		for (int i = 0; i < FIGURES; i++)
			any |= fabs(moments[i].sum[1] / after - moments[i].sum[0] / before) >
			       margins[i];
		alarms += any;
	}
	return alarms;
}

TEST(tails_match_the_published_tables)
{
	static const struct {
		size_t freedom;
		double t, tail;
	} rows[] = { { 0, 2.5758, 0.01 }, { 1, 12.706, 0.05 }, { 2, 9.925, 0.01 },
		     { 5, 6.869, 0.001 }, { 8, 3.355, 0.01 },  { 121, 1.980, 0.05 } };

	for (size_t i = 0; i < sizeof(rows) / sizeof(*rows); i++)
		assert_float_equal(noise_tail(rows[i].t, rows[i].freedom) / rows[i].tail, 1, 0.002);
}

TEST(alike_sides_raise_few_alarms_however_many_figures_are_tested)
{
	static const size_t runs[][2] = { { 2, 2 }, { 3, 3 }, { 5, 5 }, { 10, 1 } };

	for (size_t i = 0; i < sizeof(runs) / sizeof(*runs); i++) {
		assert_in_range(count_alarms(runs[i][0], runs[i][1], 0, 0), 0, TRIALS * 15 / 1000);
		assert_in_range(count_alarms(runs[i][0], runs[i][1], 0.1, 0), 0,
				TRIALS * 15 / 1000);
	}
}

TEST(a_rise_well_above_the_noise_is_found)
{
	assert_in_range(count_alarms(5, 5, 0, 0.25), TRIALS * 99 / 100, TRIALS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(tails_match_the_published_tables),
		cmocka_unit_test(alike_sides_raise_few_alarms_however_many_figures_are_tested),
		cmocka_unit_test(a_rise_well_above_the_noise_is_found),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
