/* The fuzzer's calls: they are valid, survive a case file, and reach what they aim at. */
#include "harness/case/suite.h"
#include "harness/case/write.h"
#include "harness/search/generate.h"
#include "harness/search/symptom.h"
#include "tests/unit/same_case.h"
#include "tests/unit/unit.h"

enum { FLOATING = OJ_BIT(OJ_BF16 + 1) - 1 };

START_TEST(calls_read_back_from_their_files) {
    oj_call_source source = {oj_primitives()->ops[_i], UINT64_MAX, FLOATING, .elements = 128,
                             .invalid = true};
    for (int64_t number = 0; number < 200; number++) {
        oj_arena arena = {0};
        oj_suite suite = {0};
        oj_error error;
        oj_draft s;
        ck_assert_msg(oj_generate(&source, number, &arena, &s, &error), "%s", error.text);
        ck_assert_msg(oj_draft_flaw(&s, &error) == s.invalid, "%s", s.name);
        oj_case c = oj_draft_case(&arena, &s), read;
        const char *text = oj_case_text(&arena, &c, &(oj_write_options){.keep_fills = number % 2});
        ck_assert_msg(oj_suite_parse(&suite, "case.json", text, strlen(text), &error) &&
                          oj_resolve(suite.sources[0], 0, &arena, &read, &error) == OJ_RESOLVED,
                      "%s", error.text);
        const char *difference = oj_case_difference(&c, 0, &read, 0);
        ck_assert_msg(!difference, "%s: %s", s.name, difference);
        oj_suite_free(&suite);
        oj_arena_free(&arena);
    }
}
END_TEST

static int64_t longest_axis(const oj_desc *desc) {
    int64_t longest = 0;
    for (int axis = 0; axis < desc->rank; axis++) longest = oj_max(longest, desc->shape[axis]);
    return longest;
}

START_TEST(most_calls_are_small_and_some_are_empty_or_very_long) {
    enum { CALLS = 3000 };
    oj_call_source source = {oj_primitives()->ops[_i], 0, FLOATING};
    int small = 0, empty = 0, long_axis = 0, large = 0;
    for (int64_t number = 0; number < CALLS; number++) {
        oj_arena arena = {0};
        oj_error error;
        oj_draft s;
        ck_assert_msg(oj_generate(&source, number, &arena, &s, &error), "%s", error.text);
        const oj_desc *x = &s.problem.in[0], *y = &s.problem.out[0];
        small += oj_problem_elements(&s.problem) < 4096;
        empty += oj_count(y) == 0 || (x->present && oj_count(x) == 0);
        long_axis += oj_max(longest_axis(x), longest_axis(y)) > 65536;
        large += oj_max(oj_count(x), oj_count(y)) > 524288;
        oj_arena_free(&arena);
    }
    ck_assert_msg(small > CALLS * 3 / 4 && empty && long_axis && large,
                  "%s: %d small, %d empty, %d with a long axis, %d large", source.op->name, small, empty,
                  long_axis, large);
}
END_TEST

START_TEST(messages_that_differ_in_numbers_have_one_gist) {
    ck_assert(oj_gist("size [2, 3] at 0x7f3a is bad") == oj_gist("size [65536] at 0x10 is bad"));
    ck_assert(oj_gist("size [2, 3] is bad") != oj_gist("stride [2, 3] is bad"));
}
END_TEST

void oj_add_tests(TCase *tests) {
    tcase_add_loop_test(tests, calls_read_back_from_their_files, 0, oj_primitives()->count);
    tcase_add_loop_test(tests, most_calls_are_small_and_some_are_empty_or_very_long, 0,
                        oj_primitives()->count);
    tcase_add_test(tests, messages_that_differ_in_numbers_have_one_gist);
}
