#include "base/parallel.h"

#include "base/array.h"
#include "base/cgroup.h"
#include "base/rescue.h"

#include <sched.h>
#include <stdatomic.h>
#include <time.h>

/* Starting a thread costs about as much as a fifth of this many operations. */
static const double WORK_PER_THREAD = 200e3;

static int allowed, cores;

static void count_cores(void) {
    cpu_set_t set;
    allowed = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : 1;
    cores = (int)fmin(allowed, ceil(oj_cgroup_limit(OJ_CGROUP_CORES, NULL, NULL)));
}

int oj_core_count(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, count_cores);
    return cores;
}

bool oj_is_under_quota(void) {
    return oj_core_count() < allowed;
}

static atomic_int budget, looping;
static _Thread_local bool is_in_outer_loop;

void oj_set_thread_budget(int threads) {
    budget = threads;
}

static int most_threads(void) {
    return budget ? (int)oj_min(budget, oj_core_count()) : oj_core_count();
}

/* Counts one more thread among those that are in a loop, if the budget has room for it. */
static bool take_thread(void) {
    for (int now = looping; now < most_threads();)
        if (atomic_compare_exchange_weak(&looping, &now, now + 1)) return true;
    return false;
}

typedef struct loop {
    oj_range_fn body;
    void *context;
    int64_t count, chunk;
    atomic_llong next;
    atomic_int threads;
    oj_rescuer *rescuer;
    atomic_size_t failed;
    pthread_t helpers[OJ_MAX_THREADS];
    int started, most_helpers;
    bool is_outer;
} loop;

static void *help(void *argument);

/* The first thread looks for helpers before each range, since another loop may have ended. */
static void find_helpers(loop *l) {
    while (l->started < l->most_helpers && l->next < l->count && take_thread()) {
        if (pthread_create(&l->helpers[l->started], NULL, help, l) == 0) {
            l->started++;
        } else {
            looping--;
            l->most_helpers = 0;
        }
    }
}

static bool take_ranges(void *argument) {
    loop *l = argument;
    int thread = atomic_fetch_add(&l->threads, 1);
    for (int64_t begin; !l->failed && (begin = atomic_fetch_add(&l->next, l->chunk)) < l->count;) {
        if (thread == 0) find_helpers(l);
        l->body(l->context, thread, begin, oj_min(begin + l->chunk, l->count));
    }
    return true;
}

static void *help(void *argument) {
    loop *l = argument;
    is_in_outer_loop = l->is_outer;
    size_t failed = oj_rescue_part(l->rescuer, take_ranges, l);
    is_in_outer_loop = false;
    if (failed) l->failed = failed;
    looping--;
    return NULL;
}

static void run_loop(int64_t count, double work, oj_range_fn body, void *context, bool is_outer) {
    int64_t threads = oj_min(count, (int64_t)fmin(work / WORK_PER_THREAD, OJ_MAX_THREADS));
    threads = threads > 1 ? oj_min(threads, most_threads()) : 1;
    if (count <= 0) return;
    if (is_in_outer_loop || (threads == 1 && !is_outer)) {
        body(context, 0, 0, count);
        return;
    }
    loop l = {.body = body,
              .context = context,
              .count = count,
              .chunk = oj_ceil_div(count, threads * 16),
              .rescuer = oj_rescuer_now(),
              .most_helpers = (int)threads - 1,
              .is_outer = is_outer};
    looping++;
    help(&l);
    while (l.started > 0) pthread_join(l.helpers[--l.started], NULL);
    if (l.failed) oj_out_of_memory(l.failed);
}

void oj_parallel_for(int64_t count, double work, oj_range_fn body, void *context) {
    run_loop(count, work, body, context, false);
}

void oj_parallel_outer_for(int64_t count, double work, oj_range_fn body, void *context) {
    run_loop(count, work, body, context, true);
}

double oj_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
