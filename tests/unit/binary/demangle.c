#include "unit.h"

#include "base/common.h"
#include "binary/demangle.h"

static void assert_demangles(const char *symbol, const char *expected)
{
	AUTO_FREE char *name = demangle(symbol);

	assert_string_equal(name, expected);
}

TEST(names_are_as_their_authors_wrote_them)
{
	assert_demangles("_ZN4shop4TillIlE5countEl", "shop::Till<long>::count");
	assert_demangles("_ZN4shop13Till$LT$T$GT$5count17hc7f974b3c88cb77bE",
			 "shop::Till<T>::count");
	assert_demangles("_ZN4shop4main17hc7f974b3c88cb77bE.llvm.123", "shop::main");
	assert_demangles("_RNvMCsbxQjNsTKZZh_4shopINtB2_4TillAhj2_E5countB2_",
			 "<shop::Till<[u8; 2]>>::count");
}

TEST(other_names_are_left_alone)
{
	static const char *const names[] = {
		"", "i", "_start", "_Z", "_R", "_ZN4shop", "_RNvC99a"
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		assert_demangles(names[i], names[i]);
}

/* Each argument is a pair of the one before. */
static void make_doubling_name(char *symbol, unsigned doublings)
{
	symbol = stpcpy(symbol, "_Z1fI1pIiiE");
	for (unsigned i = 1; i <= doublings; i++) {
		char last = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[i];

		symbol += sprintf(symbol, "S0_IS%c_S%c_E", last, last);
	}
	stpcpy(symbol, "Evv");
}

TEST(name_that_would_fill_the_memory_is_outlined)
{
	char symbol[512];

	make_doubling_name(symbol, 1);
	assert_demangles(symbol, "f<p<int, int>, p<p<int, int>, p<int, int> > >");
	make_doubling_name(symbol, 35);
	assert_demangles(symbol, "f<...>");
}

TEST(very_long_or_deep_name_is_outlined_or_left_alone)
{
	char symbol[20000], *arguments = stpcpy(symbol, "_ZNK4shop4TillI");

	stpcpy((char *)memset(arguments, 'P', 8000) + 8000, "iE5countEv");
	assert_demangles(symbol, "shop::Till<...>::count");
	stpcpy((char *)memset(arguments, 'P', 16000) + 16000, "iE5countEv");
	assert_demangles(symbol, symbol);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_are_as_their_authors_wrote_them),
		cmocka_unit_test(other_names_are_left_alone),
		cmocka_unit_test(name_that_would_fill_the_memory_is_outlined),
		cmocka_unit_test(very_long_or_deep_name_is_outlined_or_left_alone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
