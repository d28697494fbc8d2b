/* Loops on OpenMP's threads.
 *
 * A result must not depend on the number of threads: cut a long sum into pieces of a fixed size,
 * never into one piece for each thread. */
#ifndef OJ_CPU_THREADS_H
#define OJ_CPU_THREADS_H

#include <stddef.h>
#include <stdint.h>

/* Waking a thread costs about as much as this many elements read or written, so each gets at least that. */
#define OJ_WORK_PER_THREAD 131072.0

int oj_cpu_max_threads(void);

/* The calling thread's number in the loop that it is running, from 0. */
int oj_cpu_thread(void);

static inline int oj_cpu_threads_for(double work) {
    if (work < 2 * OJ_WORK_PER_THREAD) return 1;
    int most = oj_cpu_max_threads();
    return work < most * OJ_WORK_PER_THREAD ? (int)(work / OJ_WORK_PER_THREAD) : most;
}

#define OJ_PRAGMA(text) _Pragma(#text)

/* Stands before a `for` with independent iterations. `work` is the whole loop's, in elements read or
 * written. Loops do not nest. */
#define OJ_PARALLEL_FOR(work) \
    OJ_PRAGMA(omp parallel for schedule(static) num_threads(oj_cpu_threads_for((double)(work))))

/* The workspace that gives each thread `bytes` of scratch. */
static inline size_t oj_scratch_bytes(size_t bytes) {
    return (bytes + 255) / 256 * 256 * (size_t)oj_cpu_max_threads();
}

/* The calling thread's part of it, 256-byte aligned. */
static inline void *oj_scratch(void *workspace, size_t bytes) {
    return (char *)workspace + (bytes + 255) / 256 * 256 * (size_t)oj_cpu_thread();
}

#endif
