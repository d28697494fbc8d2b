#include "base/arena.h"
#include "base/parallel.h"
#include "tests/unit/unit.h"

#include <malloc.h>
#include <stdatomic.h>
#include <unistd.h>

static atomic_int inside, most_inside, covered;

static void linger(void *context, int thread, int64_t begin, int64_t end) {
    (void)context;
    (void)thread;
    int now = ++inside;
    for (int most = most_inside; now > most && !atomic_compare_exchange_weak(&most_inside, &most, now);) {
    }
    usleep(2000);
    covered += (int)(end - begin);
    inside--;
}

static void nest(void *context, int thread, int64_t begin, int64_t end) {
    (void)thread;
    for (int64_t i = begin; i < end; i++) oj_parallel_for(8, 1e9, linger, context);
}

START_TEST(all_loops_together_keep_to_the_budget) {
    most_inside = covered = 0;
    oj_set_thread_budget(_i);
    oj_parallel_for(8, 1e9, nest, NULL);
    ck_assert_int_eq(covered, 64);
    ck_assert_int_eq(most_inside, _i < oj_core_count() ? _i : oj_core_count());
}
END_TEST

enum { MEGABYTE = 1 << 20 };

static void run_out(void *lock, int thread, int64_t begin, int64_t end) {
    (void)thread;
    oj_arena own = {0};
    oj_alloc(&own, MEGABYTE);
    oj_lock(lock);
    if (begin <= 5 && 5 < end) oj_alloc(&own, SIZE_MAX - 1);
    oj_unlock(lock);
    oj_arena_free(&own);
}

static bool work(void *callers) {
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    oj_arena own = {0};
    oj_alloc(&own, MEGABYTE);
    oj_alloc(callers, 100);
    oj_parallel_for(64, 1e9, run_out, &lock);
    oj_arena_free(&own);
    return true;
}

static size_t bytes_in_use(void) {
    struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
}

START_TEST(running_out_on_any_thread_fails_the_work_and_frees_its_arenas) {
    static oj_arena callers;
    oj_error error;
    size_t before = bytes_in_use();
    for (int round = 0; round < 20; round++) ck_assert(!oj_rescue(work, &callers, &error));
    ck_assert_str_eq(error.text, "out of memory (asked for 18446744073709551614 bytes)");
    ck_assert_uint_lt(bytes_in_use(), before + MEGABYTE);
    oj_arena_free(&callers);
}
END_TEST

void oj_add_tests(TCase *tests) {
    tcase_add_loop_test(tests, all_loops_together_keep_to_the_budget, 1, 3);
    tcase_add_test(tests, running_out_on_any_thread_fails_the_work_and_frees_its_arenas);
}
