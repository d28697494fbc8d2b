/* libopjudge through its public header alone. */
#include "tests/unit/unit.h"

#include <dirent.h>
#include <fenv.h>
#include <malloc.h>
#include <math.h>
#include <opjudge/check.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define CASE(op, rest) \
    "{\"name\": \"c\", \"op\": \"" op "\", \"grads\": [], \"inputs\": {\"x\": {\"given\": 0}}" rest "}"
#define OBSERVED ", \"observed\": {\"mine\": {\"y\": {\"given\": 1}}}"
#define ASSERT_HAS(text, part) ck_assert_msg(strstr(text, part), "no \"%s\" in: %s", part, text)

static _Thread_local char reason[1024];
static float positive[] = {1, 2, 3, 4, 5, 6};
static int64_t shape[] = {2, 3};

static oj_note *note(void) {
    static _Thread_local oj_note error;
    error = (oj_note){sizeof error, reason, sizeof reason};
    return &error;
}

static DLTensor tensor_of(float *values) {
    return (DLTensor){values, {kDLCPU}, 2, {kDLFloat, 32, 1}, shape};
}

static void *judge_many(void *right_verdicts) {
    oj_context *context = oj_context_open(&(oj_context_options){sizeof(oj_context_options)}, note());
    for (int round = 0; round < 200; round++) {
        float x[6], y[6]; /* y in column-major order */
        for (int i = 0; i < 6; i++) y[i % 3 * 2 + i / 3] = tanhf(x[i] = (float)(i + round) / 100);
        if (round % 2) y[3] *= 1.001F;
        DLTensor input = tensor_of(x), result = tensor_of(y);
        result.strides = (int64_t[]){1, 2};
        oj_question question = {sizeof question, CASE("tanh", OBSERVED),
                                (const DLTensor *[]){&input, &result}, 2};
        oj_conclusion *found = oj_context_check(context, &question, note());
        *(int *)right_verdicts +=
            found && strcmp(found->verdict, round % 2 ? "mismatch" : "pass") == 0 &&
            strstr(oj_conclusion_show(found, "text", NULL), round % 2 ? "y[1, 1] is" : "pass");
        oj_conclusion_free(found);
    }
    oj_context_close(context);
    return NULL;
}

START_TEST(two_threads_judge_results_with_no_worker_and_no_file) {
    int right[2] = {0};
    pthread_t other;
    ck_assert_int_eq(pthread_create(&other, NULL, judge_many, &right[1]), 0);
    judge_many(&right[0]);
    pthread_join(other, NULL);
    ck_assert_int_eq(right[0], 200);
    ck_assert_int_eq(right[1], 200);
    ck_assert_int_eq(waitpid(-1, NULL, WNOHANG), -1);
}
END_TEST

typedef enum flaw { RIGHT, IDENTITY, SPOILS_X, READS_ON, EXITS, CANCELS, NEEDS_DENSE, OVERRAN } flaw;
static flaw current;
static oj_context *shared;
static int rounding_seen;

static oj_status relu(const oj_call *call) {
    const DLTensor *x = call->inputs[0], *y = call->outputs[0];
    float *in = x->data, *out = y->data;
    rounding_seen = fegetround();
    if (current == NEEDS_DENSE && !oj_tensor_is_contiguous(x))
        return oj_refuse(call, OJ_DECLINED, "x has gaps");
    for (int64_t i = 0; i < oj_tensor_count(x); i++) {
        float value = in[oj_tensor_offset(x, i)];
        out[oj_tensor_offset(y, i)] = strcmp(call->op, "rooted") == 0    ? sqrtf(value)
                                      : value < 0 && current != IDENTITY ? 0
                                                                         : value;
    }
    if (current == SPOILS_X) in[0] = 9;
    if (current == READS_ON) out[0] = in[1000];
    if (current == EXITS) exit(0);
    if (current == CANCELS) oj_context_cancel(shared);
    return current == OVERRAN ? oj_refuse(call, OJ_OVERRAN, "past its own buffer") : OJ_OK;
}

static oj_conclusion *check(flaw with, oj_question question) {
    static const oj_backend table = {sizeof table, OJ_ABI_VERSION, "mine", .flags = OJ_DECLINES_LATE,
                                     .forward = relu};
    if (!shared) shared = oj_context_open(&(oj_context_options){sizeof(oj_context_options), &table}, note());
    ck_assert_msg(shared, "%s", reason);
    DLTensor x = tensor_of(positive);
    question.size = sizeof question;
    question.text = question.text ? question.text : CASE("relu", "");
    question.tensors = (const DLTensor *[]){&x};
    question.tensor_count = 1;
    current = with;
    return oj_context_check(shared, &question, note());
}

static void expect(flaw with, oj_question question, const char *verdict, const char *part) {
    oj_conclusion *found = check(with, question);
    ck_assert_msg(found, "%s", reason);
    ASSERT_HAS(oj_conclusion_show(found, "text", NULL), part);
    ck_assert_str_eq(found->verdict, verdict);
    oj_conclusion_free(found);
}

START_TEST(a_kernel_in_process_gets_guards_and_probes) {
    const char *const only_x[] = {"x", NULL};
    expect(RIGHT, (oj_question){0}, "pass", "c@mine");
    expect(IDENTITY, (oj_question){0}, "mismatch", "probe values");
    expect(IDENTITY, (oj_question){.probes = "layout,align"}, "pass", "");
    expect(IDENTITY, (oj_question){.fixed = only_x}, "pass", "");
    expect(SPOILS_X, (oj_question){0}, "fault", "x was modified");
    expect(SPOILS_X, (oj_question){.scratch = only_x}, "pass", "");
    expect(NEEDS_DENSE, (oj_question){0}, "pass", "x has gaps");
    expect(OVERRAN, (oj_question){0}, "fault", "out_of_bounds");
    ck_assert(positive[0] == 1);
}
END_TEST

START_TEST(redrawn_values_keep_a_sign_that_the_reference_needs) {
    const char *text =
        "{\"operators\": [{\"name\": \"rooted\", \"inputs\": {\"x\": [2, 3]}, \"results\": [\"y\"], "
        "\"steps\": "
        "[{\"op\": \"pow\", \"in\": {\"a\": \"x\", \"b\": 0.5}, \"out\": \"y\"}]}], \"cases\": [" CASE(
            "rooted", "") "]}";
    oj_conclusion *found = check(RIGHT, (oj_question){.text = text, .probes = "values"});
    ck_assert_msg(found, "%s", reason);
    oj_context_close(shared);
    shared = NULL;
    ck_assert_str_eq(found->verdict, "pass");
    ck_assert_ptr_null(strstr(oj_conclusion_show(found, "text", NULL), "skipped"));
    ASSERT_HAS(oj_conclusion_show(found, "json", NULL), "\"op\": \"rooted\"");
    ASSERT_HAS(oj_conclusion_show(found, "junit", NULL), "<testsuite ");
    ASSERT_HAS(oj_conclusion_show(found, "html", NULL), "c@mine");
    oj_conclusion_free(found);
}
END_TEST

START_TEST(a_failure_is_an_error_and_the_context_goes_on) {
    ck_assert(!check(RIGHT, (oj_question){.text = CASE("rleu", "")}));
    ASSERT_HAS(reason, "text:1:");
    ck_assert(!check(RIGHT, (oj_question){.probes = "some"}));
    ck_assert(!check(RIGHT, (oj_question){.fixed = (const char *[]){"z", NULL}}));
    ck_assert(!check(CANCELS, (oj_question){0}));
    ck_assert_str_eq(reason, "cancelled");
    ck_assert(
        !check(RIGHT, (oj_question){.text = "{\"op\": \"relu\", \"inputs\": {\"x\": {\"shape\": [1e12]}}}"}));
    ASSERT_HAS(reason, "out of memory");
    expect(RIGHT, (oj_question){0}, "pass", "");
}
END_TEST

static size_t bytes_in_use(void) {
    struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
}

static int count_entries(const char *path) {
    int count = 0;
    DIR *folder = opendir(path);
    ck_assert(folder);
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

START_TEST(checks_leave_nothing_behind) {
    struct sigaction before, after;
    sigaction(SIGSEGV, NULL, &before);
    expect(RIGHT, (oj_question){0}, "pass", "");
    size_t bytes = bytes_in_use();
    int descriptors = count_entries("/proc/self/fd"), threads = count_entries("/proc/self/task");
    fesetround(FE_UPWARD);
    for (int round = 0; round < 500; round++) oj_conclusion_free(check((flaw)(round % 3), (oj_question){0}));
    ck_assert(fegetround() == FE_UPWARD && rounding_seen == FE_UPWARD);
    fesetround(FE_TONEAREST);
    sigaction(SIGSEGV, NULL, &after);
    ck_assert(after.sa_handler == before.sa_handler);
    ck_assert_int_eq(count_entries("/proc/self/fd"), descriptors);
    ck_assert_int_eq(count_entries("/proc/self/task"), threads);
    ck_assert_uint_lt(bytes_in_use(), bytes + (256 << 10)); /* the C library caches some that is free */
}
END_TEST

#ifndef __SANITIZE_ADDRESS__ /* which needs terabytes of address space */
START_TEST(running_out_of_memory_midway_is_an_error) {
    const char *large = "{\"op\": \"relu\", \"inputs\": {\"x\": {\"shape\": [16e6]}}}";
    struct rlimit usual;
    getrlimit(RLIMIT_AS, &usual);
    expect(RIGHT, (oj_question){0}, "pass", "");
    size_t bytes = bytes_in_use();
    setrlimit(RLIMIT_AS, &(struct rlimit){(rlim_t)(100 + 150 * _i) << 20, usual.rlim_max});
    oj_conclusion *found = check(RIGHT, (oj_question){.text = large});
    setrlimit(RLIMIT_AS, &usual);
    ck_assert_msg(!found, "%s", oj_conclusion_show(found, "text", NULL));
    ASSERT_HAS(reason, "memory");
    expect(RIGHT, (oj_question){0}, "pass", "");
    ck_assert_uint_lt(bytes_in_use(), bytes + (1 << 20));
}
END_TEST
#endif

static void leave_with_42(int number) {
    (void)number;
    _exit(42);
}

START_TEST(a_fatal_kernel_is_reported_and_saved_before_the_callers_handler_runs) {
    char folder[] = "/tmp/opjudge-library-XXXXXX", said[4096] = "", path[128];
    int ends[2], status = 0;
    ck_assert(mkdtemp(folder) && pipe(ends) == 0);
    if (fork() == 0) {
        dup2(ends[1], STDERR_FILENO);
        signal(SIGSEGV, leave_with_42);
        signal(SIGABRT, leave_with_42);
        check(_i ? EXITS : READS_ON, (oj_question){.save = folder});
        _exit(1);
    }
    wait(&status);
    ck_assert(read(ends[0], said, sizeof said - 1) > 0);
    snprintf(path, sizeof path, "%s/c-1/case.json", folder);
    ASSERT_HAS(said, _i ? "exited with status 0" : "3976 bytes past the end of x");
    ASSERT_HAS(said, path);
    ck_assert(remove(path) == 0 && WIFEXITED(status) && WEXITSTATUS(status) == 42);
    *strrchr(path, '/') = '\0';
    ck_assert(remove(path) == 0 && remove(folder) == 0);
}
END_TEST

START_TEST(a_named_backend_runs_in_a_worker_that_ends_with_the_context) {
    oj_context *context =
        oj_context_open(&(oj_context_options){sizeof(oj_context_options), .backend = "cpu/default"}, note());
    ck_assert_msg(context, "%s", reason);
    oj_question question = {sizeof question, "{\"op\": \"relu\", \"inputs\": {\"x\": {\"shape\": [9]}}}"};
    oj_conclusion *found = oj_context_check(context, &question, note());
    oj_context_close(context);
    ck_assert_msg(found && strcmp(found->verdict, "pass") == 0, "%s", reason);
    oj_conclusion_free(found);
    ck_assert_int_eq(waitpid(-1, NULL, WNOHANG), -1);
    ck_assert(!oj_context_open(
        &(oj_context_options){sizeof(oj_context_options), .command = (const char *[]){"false", NULL}},
        note()));
    ASSERT_HAS(reason, "exited with status 1");
}
END_TEST

START_TEST(a_lost_device_is_one_verdict_and_then_an_error) {
    setenv("CALLS", "/dev/null", 1);
    oj_context *context = oj_context_open(
        &(oj_context_options){sizeof(oj_context_options), opjudge_backend(), .device = 1}, note());
    oj_question question = {sizeof question, "{\"op\": \"relu\", \"inputs\": {\"x\": {\"shape\": [13]}}}"};
    oj_conclusion *found = oj_context_check(context, &question, note());
    ck_assert_msg(found, "%s", reason);
    ASSERT_HAS(oj_conclusion_show(found, "text", NULL), "device_error");
    oj_conclusion_free(found);
    ck_assert(!oj_context_check(context, &question, note()));
    ASSERT_HAS(reason, "lost to this process");
    oj_context_close(context);
}
END_TEST

START_TEST(a_forked_child_shares_no_memory_with_its_parent) {
    expect(RIGHT, (oj_question){0}, "pass", "");
    pid_t child = fork();
    int passes = 0, status = 0;
    for (int round = 0; round < 300; round++) {
        oj_conclusion *found = check(RIGHT, (oj_question){.seed = (uint64_t)child});
        passes += found && strcmp(found->verdict, "pass") == 0;
        oj_conclusion_free(found);
    }
    if (child == 0) _exit(passes != 300);
    wait(&status);
    ck_assert(passes == 300 && status == 0);
}
END_TEST

void oj_add_tests(TCase *tests) {
    tcase_add_test(tests, two_threads_judge_results_with_no_worker_and_no_file);
    tcase_add_test(tests, a_kernel_in_process_gets_guards_and_probes);
    tcase_add_test(tests, redrawn_values_keep_a_sign_that_the_reference_needs);
    tcase_add_test(tests, a_failure_is_an_error_and_the_context_goes_on);
    tcase_add_test(tests, a_lost_device_is_one_verdict_and_then_an_error);
    tcase_add_test(tests, a_forked_child_shares_no_memory_with_its_parent);
    tcase_add_test(tests, checks_leave_nothing_behind);
#ifndef __SANITIZE_ADDRESS__
    tcase_add_loop_test(tests, running_out_of_memory_midway_is_an_error, 0, 4);
#endif
    tcase_add_loop_test(tests, a_fatal_kernel_is_reported_and_saved_before_the_callers_handler_runs, 0, 2);
    tcase_add_test(tests, a_named_backend_runs_in_a_worker_that_ends_with_the_context);
}
