/* Matrices, programs, filters and shards. In the case texts a single quote stands for a double one. */
#include "base/cgroup.h"
#include "base/random.h"
#include "harness/plan/plan.h"
#include "tests/unit/unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static oj_arena arena;
static oj_suite suite;
static oj_plan plan;
static oj_error error;

static void load(const char *text) {
    char *json = oj_copy_text(&arena, text);
    for (char *c = json; (c = strchr(c, '\''));) *c = '"';
    ck_assert_msg(oj_suite_parse(&suite, "t.json", json, strlen(json), &error), "%s", error.text);
}

static void make_plan(oj_selection selection) {
    oj_plan_free(&plan);
    ck_assert_msg(oj_plan_make(&plan, &suite, &selection, &error), "%s", error.text);
}

static oj_case resolve(const oj_source *source, int64_t combination) {
    oj_case c;
    ck_assert_msg(oj_resolve(source, combination, &arena, &c, &error) == OJ_RESOLVED, "%s", error.text);
    return c;
}

static const char *count_from_one(int count) {
    oj_text text = {0};
    for (int i = 1; i <= count; i++) oj_text_add(&text, "%d,", i);
    return oj_text_finish(&text, &arena);
}

START_TEST(a_matrix_gives_each_combination_once_with_the_last_key_fastest) {
    int a = 1 + (int)(oj_random(_i, 0) % 5), b = 1 + (int)(oj_random(_i, 1) % 5),
        c = 1 + (int)(oj_random(_i, 2) % 5);
    load(oj_format(&arena,
                   "{'name': 'm', 'op': 'leaky_relu', 'attrs': {'negative_slope': 'C'},"
                   " 'inputs': {'x': {'shape': ['A', 'B']}}, 'matrix': {'B': [%s], 'A': [%s], 'C': [%s]}}",
                   count_from_one(b), count_from_one(a), count_from_one(c)));
    make_plan((oj_selection){0});
    ck_assert_int_eq(plan.count, (int64_t)a * b * c);
    for (int i = 0; i < a * b * c; i++) {
        const oj_problem *p = &resolve(plan.items[i].source, plan.items[i].combination).steps[0].problem;
        int in_b = i / (a * c) + 1, in_a = i / c % a + 1, in_c = i % c + 1;
        ck_assert_str_eq(plan.items[i].id, oj_format(&arena, "m[B=%d,A=%d,C=%d]", in_b, in_a, in_c));
        ck_assert(p->in[0].shape[0] == in_a && p->in[0].shape[1] == in_b && oj_float(p, 0) == in_c);
    }
}
END_TEST

START_TEST(forbidden_combinations_and_large_cases_are_counted) {
    load("[{'op': 'relu', 'inputs': {'x': {}}, 'matrix': {'x.shape': [[2], [2, 2], [1, 2, 3, 4]], "
         "'x.layout': '*'}},"
         " {'op': 'relu', 'inputs': {'x': {'shape': [3]}}, 'tags': ['large']}]");
    make_plan((oj_selection){0});
    ck_assert(plan.count == 9 && plan.forbidden == 3 && plan.large_cases == 1);
    make_plan((oj_selection){.large = true});
    ck_assert(plan.count == 10 && plan.large_cases == 0);
    ck_assert_str_eq(plan.items[9].id, "t.json#2");
}
END_TEST

START_TEST(a_step_gives_just_the_gradients_that_lead_to_a_wanted_input) {
    load("{'inputs': {'u': {'shape': [2]}, 'v': {'shape': [2]}, 'w': {'shape': [2]}}, 'backward': 'z', "
         "'steps': ["
         " {'op': 'tanh', 'in': {'x': 'u'}, 'out': 't'},"
         " {'op': 'mul', 'in': {'a': 't', 'b': 'v'}, 'out': 'm'},"
         " {'op': 'add', 'in': {'a': 'm', 'b': 'w'}, 'out': 'aside'},"
         " {'op': 'add', 'in': {'a': 'm', 'b': 't'}, 'out': 'z'}],"
         " 'matrix': {'grads': [null, ['u'], ['v'], [], ['w']]}}");
    const unsigned expected[][4] = {{1, 3, 0, 3}, {1, 1, 0, 3}, {0, 2, 0, 1}, {0, 0, 0, 0}};
    for (int i = 0; i < OJ_LENGTH(expected); i++) {
        oj_case c = resolve(suite.sources[0], i);
        for (int s = 0; s < 4; s++) ck_assert_uint_eq(c.grads[s].words[0], expected[i][s]);
        ck_assert(i == 3 ? c.start_count == 0 : c.start_count == 1 && c.starts[0] == c.steps[3].out[0]);
    }
    ck_assert_int_eq(oj_resolve(suite.sources[0], 4, &arena, &(oj_case){0}, &error), OJ_FORBIDDEN);
}
END_TEST

/* With an empty y, a backend would refuse the second call for its shapes and never look at the index. */
START_TEST(a_rejected_call_keeps_its_inputs_and_has_an_empty_y_unless_only_values_are_wrong) {
    load("[{'op': 'gather', 'expect': 'reject', 'attrs': {'dim': 9}, 'inputs': {'x': {'shape': [4]}, "
         "'index': {'shape': [3]}}},"
         " {'op': 'gather', 'expect': 'reject', 'inputs': {'x': {'shape': [4]}, 'index': {'data': [0, 4, "
         "1]}}}]");
    for (int i = 0; i < 2; i++) {
        oj_case c = resolve(suite.sources[i], 0);
        ck_assert(c.expect_reject && c.start_count == 0 && !oj_set_any(c.grads) && c.input_count == 2);
        ck_assert_int_eq(oj_count(&c.tensors[c.steps[0].out[0]].desc), i == 0 ? 0 : 3);
    }
}
END_TEST

static void load_uneven_cases(uint64_t key, bool reversed) {
    for (int k = 0; k < 12; k++) {
        int i = reversed ? 11 - k : k;
        load(oj_format(
            &arena,
            "{'name': 'c%d', 'op': 'relu', 'inputs': {'x': {'shape': ['N', %d]}}, 'matrix': {'N': [%s]}}", i,
            1 << oj_random(key, i) % 16, count_from_one(1 + (int)(oj_random(key + 1, i) % 9))));
    }
}

static uint64_t sum_of_ids(void) {
    uint64_t sum = 0;
    for (size_t i = 0; i < plan.count; i++) sum += oj_random_key(0, plan.items[i].id);
    return sum;
}

START_TEST(shards_are_disjoint_complete_and_balanced) {
    const int shard_count = (int[]){2, 3, 4, 7, 16, 200}[_i % 6];
    load_uneven_cases(_i, false);
    make_plan((oj_selection){0});
    const uint64_t all = sum_of_ids(), fingerprint = plan.fingerprint;
    const size_t total = plan.count;
    double dearest = 0, least = INFINITY, most = 0;
    for (size_t i = 0; i < total; i++) dearest = fmax(dearest, plan.items[i].cost);
    uint64_t sum = 0;
    size_t count = 0;
    for (int shard = 1; shard <= shard_count; shard++) {
        make_plan((oj_selection){.shard = shard, .shard_count = shard_count});
        double cost = 0;
        for (size_t i = 0; i < plan.count; i++) cost += plan.items[i].cost;
        least = fmin(least, cost), most = fmax(most, cost);
        sum += sum_of_ids(), count += plan.count;
        ck_assert(plan.fingerprint == fingerprint && plan.count_in_all_shards == total);
    }
    ck_assert(count == total && sum == all);
    ck_assert_double_le(most - least, dearest);
}
END_TEST

START_TEST(a_shard_does_not_depend_on_the_order_of_the_files) {
    uint64_t sums[2], fingerprints[2];
    for (int reversed = 0; reversed < 2; reversed++) {
        oj_suite_free(&suite);
        load_uneven_cases(5, reversed);
        make_plan((oj_selection){.shard = 2, .shard_count = 3});
        sums[reversed] = sum_of_ids(), fingerprints[reversed] = plan.fingerprint;
    }
    ck_assert(sums[0] == sums[1] && fingerprints[0] == fingerprints[1]);
}
END_TEST

static const struct {
    const char *filter;
    size_t kept;
} filters[] = {
    {"a[N=1]@cpu", 1}, {"a[N=1]@*", 1}, {"a*", 2},    {"*[N=2]*", 2},         {"*@cudnn/gemm", 4},
    {"*cudnn*", 4},    {"c*", 0},       {"*N=3*", 0}, {"b*@observed:x=1", 2}, {"*:x=1", 2},
};

START_TEST(a_filter_keeps_what_it_could_match_on_some_backend) {
    load("[{'name': 'a', 'op': 'relu', 'inputs': {'x': {'shape': ['N']}}, 'matrix': {'N': [1, 2]}},"
         " {'name': 'b', 'op': 'relu', 'inputs': {'x': {'shape': ['N'], 'fill': {'const': 1}}},"
         "  'observed': {'x=1': {'y': {'fill': {'const': 1}}}}, 'matrix': {'N': [1, 2]}}]");
    make_plan((oj_selection){.filter = filters[_i].filter});
    ck_assert_uint_eq(plan.count, filters[_i].kept);
}
END_TEST

START_TEST(the_least_limit_of_a_cgroup_and_its_parents_counts) {
    static const char *const files[][2] = {
        {"memory.max", "max\n"},
        {"job", NULL},
        {"job/memory.max", "4096\n"},
        {"job/task", NULL},
        {"job/task/memory.max", "8192\n"},
        {"memory", NULL},
        {"memory/memory.limit_in_bytes", "1024\n"},
        {"job/cpu.max", "150000 100000\n"},
        {"job/task/cpu.max", "max 100000\n"},
        {"cpu", NULL},
        {"cpu/job", NULL},
        {"cpu/cpu.cfs_quota_us", "-1\n"},
        {"cpu/cpu.cfs_period_us", "100000\n"},
        {"cpu/job/cpu.cfs_quota_us", "300000\n"},
        {"cpu/job/cpu.cfs_period_us", "100000\n"},
        {"v2", "0::/job/task\n"},
        {"root", "0::/\n"},
        {"v1", "6:cpuset:/\n5:cpuacct,cpu:/job\n4:memory:/docker/unseen\n"}};
    char folder[] = "/tmp/opjudge-cgroup-XXXXXX";
    ck_assert(mkdtemp(folder) && chdir(folder) == 0);
    for (int i = 0; i < OJ_LENGTH(files); i++) {
        FILE *file = files[i][1] ? fopen(files[i][0], "w") : NULL;
        ck_assert(file ? fputs(files[i][1], file) >= 0 && fclose(file) == 0 : mkdir(files[i][0], 0700) == 0);
    }
    double bytes[3], cores[3];
    for (int i = 0; i < 3; i++) {
        const char *membership = (const char *[]){"v2", "v1", "root"}[i];
        bytes[i] = oj_cgroup_limit(OJ_CGROUP_BYTES, membership, ".");
        cores[i] = oj_cgroup_limit(OJ_CGROUP_CORES, membership, ".");
    }
    for (int i = OJ_LENGTH(files) - 1; i >= 0; i--) remove(files[i][0]);
    remove(folder);
    ck_assert(bytes[0] == 4096 && bytes[1] == 1024 && isinf(bytes[2]));
    ck_assert(cores[0] == 1.5 && cores[1] == 3 && isinf(cores[2]));
}
END_TEST

static void free_all(void) {
    oj_plan_free(&plan);
    oj_suite_free(&suite);
    oj_arena_free(&arena);
}

void oj_add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, NULL, free_all);
    tcase_add_loop_test(tests, a_matrix_gives_each_combination_once_with_the_last_key_fastest, 0, 10);
    tcase_add_test(tests, forbidden_combinations_and_large_cases_are_counted);
    tcase_add_test(tests, a_step_gives_just_the_gradients_that_lead_to_a_wanted_input);
    tcase_add_test(tests, a_rejected_call_keeps_its_inputs_and_has_an_empty_y_unless_only_values_are_wrong);
    tcase_add_loop_test(tests, shards_are_disjoint_complete_and_balanced, 0, 12);
    tcase_add_test(tests, a_shard_does_not_depend_on_the_order_of_the_files);
    tcase_add_loop_test(tests, a_filter_keeps_what_it_could_match_on_some_backend, 0, OJ_LENGTH(filters));
    tcase_add_test(tests, the_least_limit_of_a_cgroup_and_its_parents_counts);
}
