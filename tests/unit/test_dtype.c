#include "base/dtype.h"
#include "tests/unit/unit.h"

static const oj_dtype half_types[] = {OJ_F16, OJ_BF16};

/* For two elements of any dtype, since the compiler cannot see that only half ones are read. */
enum { ROOM = 8 };

START_TEST(every_half_value_survives_a_round_trip) {
    int changed = 0;
    for (unsigned bits = 0; bits <= UINT16_MAX; bits++) {
        uint16_t from[ROOM] = {(uint16_t)bits}, to[ROOM];
        double value = oj_load(from, half_types[_i], 0);
        oj_store(to, half_types[_i], 0, value);
        changed += isnan(value) ? !isnan(oj_load(to, half_types[_i], 0)) : *to != *from;
    }
    ck_assert_int_eq(changed, 0);
}
END_TEST

START_TEST(midpoints_round_to_even_and_their_neighbours_to_nearest) {
    oj_dtype dtype = half_types[_i];
    int wrong = 0;
    for (uint16_t pair[ROOM] = {0, 1}; isfinite(oj_load(pair, dtype, 1)); pair[0]++, pair[1]++) {
        double low = oj_load(pair, dtype, 0), high = oj_load(pair, dtype, 1), middle = (low + high) / 2;
        wrong += oj_round_to(dtype, middle) != (pair[0] % 2 ? high : low);
        wrong += oj_round_to(dtype, nextafter(middle, 0)) != low;
        wrong += oj_round_to(dtype, -nextafter(middle, INFINITY)) != -high;
        wrong += oj_ulp(dtype, low) != high - low;
    }
    ck_assert_int_eq(wrong, 0);
}
END_TEST

START_TEST(f16_overflows_from_65520) {
    ck_assert_double_eq(oj_round_to(OJ_F16, 65519.99), 65504);
    ck_assert(oj_round_to(OJ_F16, 65520) == INFINITY);
    ck_assert(oj_round_to(OJ_BF16, -1e300) == -INFINITY);
}
END_TEST

void oj_add_tests(TCase *tests) {
    tcase_add_loop_test(tests, every_half_value_survives_a_round_trip, 0, 2);
    tcase_add_loop_test(tests, midpoints_round_to_even_and_their_neighbours_to_nearest, 0, 2);
    tcase_add_test(tests, f16_overflows_from_65520);
}
