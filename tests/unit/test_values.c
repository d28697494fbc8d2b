#include "harness/case/case.h"
#include "tests/unit/unit.h"

enum { COUNT = 200000 }; /* enough for several threads */

static oj_arena arena;
static const oj_case plain_case = {.name = "case"};

static oj_tensor_spec vector(oj_dtype dtype, int64_t count, oj_fill fill) {
    return (oj_tensor_spec){"x", oj_desc_make(dtype, 1, &count), .fill = fill};
}

static oj_array values_of(oj_tensor_spec spec) {
    return oj_tensor_values(&arena, &plain_case, &spec, 0);
}

static double share_below(const oj_array *array, double limit) {
    int64_t below = 0;
    for (int64_t i = 0; i < COUNT; i++) below += oj_at(array, i) < limit;
    return (double)below / COUNT;
}

/* Five standard deviations of a share of one half. */
static const double SHARE_ERROR = 0.0056;

START_TEST(uniform_values_are_even_and_within_their_range) {
    oj_array x = values_of(vector(OJ_F64, COUNT, (oj_fill){OJ_FILL_UNIFORM, -1.5, 2.5}));
    ck_assert(share_below(&x, -1.5) == 0 && share_below(&x, 2.5) == 1);
    for (int k = 1; k < 8; k++)
        ck_assert_double_eq_tol(share_below(&x, -1.5 + k * 0.5), k / 8.0, SHARE_ERROR);
    oj_array widest = values_of(vector(OJ_F64, COUNT, (oj_fill){OJ_FILL_UNIFORM, -1.7e308, 1.7e308}));
    ck_assert_double_eq_tol(share_below(&widest, 0.85e308), 0.75, SHARE_ERROR);
}
END_TEST

START_TEST(normal_values_follow_the_bell_into_its_tails) {
    oj_array x = values_of(vector(OJ_F64, COUNT, (oj_fill){OJ_FILL_NORMAL, 100, 2}));
    for (int k = -7; k <= 7; k++) {
        double share = erfc(-k / 2.0 / sqrt(2)) / 2;
        ck_assert_double_eq_tol(share_below(&x, 100 + k), share, 5 * sqrt(share * (1 - share) / COUNT));
    }
}
END_TEST

/* 2 * rand() - 1 fails this: its small values end in zeros. */
START_TEST(the_last_bit_is_random_even_near_zero) {
    oj_dtype dtype = (oj_dtype)_i;
    oj_array x = values_of(vector(dtype, COUNT, (oj_fill){OJ_FILL_UNIFORM, -1, 1}));
    double small = 0, odd = 0;
    for (int64_t i = 0; i < COUNT; i++) {
        double value = fabs(oj_at(&x, i));
        small += value < 0.125;
        odd += value < 0.125 && fmod(value / oj_ulp(dtype, value), 2) == 1;
    }
    ck_assert_double_eq_tol(odd / small, 0.5, 0.02);
}
END_TEST

START_TEST(integers_include_both_ends) {
    oj_array x = values_of(vector(OJ_F32, COUNT, (oj_fill){OJ_FILL_INTEGERS, -1, 2, 0.25}));
    for (int k = 0; k <= 4; k++)
        ck_assert_double_eq_tol(share_below(&x, (k - 1.5) * 0.25), k / 4.0, SHARE_ERROR);
}
END_TEST

START_TEST(an_element_does_not_depend_on_the_size_or_the_threads) {
    const oj_fill fill = {(oj_fill_kind)_i, 1, 9, .choices = (double[]){3, 5, 8}, .choice_count = 3};
    oj_array all = values_of(vector(OJ_F64, COUNT, fill)), start = values_of(vector(OJ_F64, 20001, fill));
    ck_assert_mem_eq(all.data, start.data, oj_bytes(&start.desc));
    oj_array narrow = values_of(vector(OJ_BF16, 100, fill));
    for (int i = 0; i < 100; i++)
        ck_assert_double_eq(oj_at(&narrow, i), oj_round_to(OJ_BF16, oj_at(&all, i)));
}
END_TEST

START_TEST(given_values_are_rounded_to_a_half_type_as_single_ones_are) {
    const oj_dtype dtype = (oj_dtype)_i;
    oj_tensor_spec spec = vector(OJ_F64, 3 << 16, (oj_fill){0});
    oj_array given = oj_array_new(&arena, &spec.desc);
    for (int bits = 0; bits <= UINT16_MAX; bits++) {
        double value = oj_load((uint16_t[4]){bits}, dtype, 0),
               tie = value + copysign(oj_ulp(dtype, value) / 2, value);
        memcpy((double *)given.data + (ptrdiff_t)3 * bits, (double[]){value, tie, nextafter(tie, 2 * tie)},
               3 * sizeof(double));
    }
    spec.values = &given;
    spec.desc.dtype = dtype;
    oj_array all = values_of(spec), single = oj_array_new(&arena, &spec.desc);
    for (int64_t i = 0; i < oj_count(&spec.desc); i++) oj_store(single.data, dtype, i, oj_at(&given, i));
    ck_assert(memcmp(all.data, single.data, oj_bytes(&spec.desc)) == 0);
}
END_TEST

START_TEST(each_seed_and_each_name_gives_other_values) {
    oj_tensor_spec x = vector(OJ_F64, 1, OJ_UPSTREAM_FILL), y = x;
    y.name = "y";
    const oj_array all[] = {
        values_of(x),
        values_of(y),
        oj_tensor_values(&arena, &plain_case, &x, 1),
        oj_tensor_values(&arena, &(oj_case){.name = "case", .seed = 1}, &x, 0),
        oj_tensor_values(&arena, &(oj_case){.name = "other"}, &x, 0),
    };
    for (int i = 0; i < OJ_LENGTH(all); i++)
        for (int j = 0; j < i; j++) ck_assert_double_ne(oj_at(&all[i], 0), oj_at(&all[j], 0));
}
END_TEST

START_TEST(patches_apply_in_order_and_are_cut_to_the_tensor) {
    const oj_patch patches[] = {{1, 3, 7}, {2, 1, 8}, {-1, 5, 9}, {-8, 3, 6}, {6, 1, 5}};
    oj_array x =
        values_of(vector(OJ_I32, 6, (oj_fill){OJ_FILL_RAMP, 10, 10, .patches = patches, .patch_count = 5}));
    ck_assert_mem_eq(x.data, ((int32_t[]){6, 7, 8, 7, 50, 9}), 6 * sizeof(int32_t));
}
END_TEST

START_TEST(elements_at_one_address_are_equal) {
    oj_tensor_spec spec = {"x", oj_desc_make(OJ_I32, 2, (int64_t[]){2, 3}), .fill = {OJ_FILL_RAMP, 0, 1},
                           .layout = {OJ_EXPLICIT, {1, 1}}};
    ck_assert_mem_eq(values_of(spec).data, ((int32_t[]){0, 3, 4, 3, 4, 5}), 6 * sizeof(int32_t));
}
END_TEST

static void free_arena(void) {
    oj_arena_free(&arena);
}

void oj_add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, NULL, free_arena);
    tcase_add_test(tests, uniform_values_are_even_and_within_their_range);
    tcase_add_test(tests, normal_values_follow_the_bell_into_its_tails);
    tcase_add_loop_test(tests, the_last_bit_is_random_even_near_zero, OJ_F32, OJ_BF16 + 1);
    tcase_add_test(tests, integers_include_both_ends);
    tcase_add_loop_test(tests, an_element_does_not_depend_on_the_size_or_the_threads, 0, OJ_FILL_CHOICE + 1);
    tcase_add_loop_test(tests, given_values_are_rounded_to_a_half_type_as_single_ones_are, OJ_F16,
                        OJ_BF16 + 1);
    tcase_add_test(tests, each_seed_and_each_name_gives_other_values);
    tcase_add_test(tests, patches_apply_in_order_and_are_cut_to_the_tensor);
    tcase_add_test(tests, elements_at_one_address_are_equal);
}
