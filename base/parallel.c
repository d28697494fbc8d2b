#include "base/parallel.h"

#include "base/array.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* Starting a thread costs about as much as a fifth of this many operations. */
static const double WORK_PER_THREAD = 200e3;

static int cores;

static void count_cores(void) {
    cpu_set_t set;
    cores = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : 1;
    FILE *file = fopen("/sys/fs/cgroup/cpu.max", "re");
    if (!file) return;
    char line[64] = "", *rest;
    if (fgets(line, sizeof line, file)) {
        long quota = strtol(line, &rest, 10), period = strtol(rest, NULL, 10);
        if (quota > 0 && period > 0) cores = (int)oj_min(cores, oj_ceil_div(quota, period));
    }
    fclose(file);
}

int oj_core_count(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, count_cores);
    return cores;
}

typedef struct loop {
    oj_range_fn body;
    void *context;
    int64_t count, chunk;
    atomic_llong next;
    atomic_int threads;
} loop;

static void *take_ranges(void *argument) {
    loop *l = argument;
    int thread = atomic_fetch_add(&l->threads, 1);
    for (int64_t begin; (begin = atomic_fetch_add(&l->next, l->chunk)) < l->count;)
        l->body(l->context, thread, begin, oj_min(begin + l->chunk, l->count));
    return NULL;
}

void oj_parallel_for(int64_t count, double work, oj_range_fn body, void *context) {
    int64_t threads = oj_min(count, (int64_t)fmin(work / WORK_PER_THREAD, OJ_MAX_THREADS));
    if (threads > 1) threads = oj_min(threads, oj_core_count());
    if (threads <= 1) {
        if (count > 0) body(context, 0, 0, count);
        return;
    }
    loop l = {.body = body, .context = context, .count = count, .chunk = oj_ceil_div(count, threads * 16)};
    pthread_t helpers[OJ_MAX_THREADS];
    int started = 0;
    while (started < threads - 1 && pthread_create(&helpers[started], NULL, take_ranges, &l) == 0) started++;
    take_ranges(&l);
    while (started > 0) pthread_join(helpers[--started], NULL);
}

double oj_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
