/* A parallel loop for the supervisor and the references, which link no OpenMP. */
#ifndef OJ_BASE_PARALLEL_H
#define OJ_BASE_PARALLEL_H

#include <stdbool.h>
#include <stdint.h>

enum { OJ_MAX_THREADS = 64 };

/* The cores that this process may use, by its affinity and its cgroup's quota. */
int oj_core_count(void);

/* Whether the quota allows fewer cores than the affinity does. */
bool oj_is_under_quota(void);

/* All loops of the process together run on at most this many threads, and on no more than the cores,
 * which is also the default. A loop always has the thread that calls it. */
void oj_set_thread_budget(int threads);

/* Calls body(context, thread, begin, end) on ranges that cover [0, count), with `thread` below
 * OJ_MAX_THREADS. `work` is a rough count of operations: a small loop stays on the calling thread. */
typedef void (*oj_range_fn)(void *context, int thread, int64_t begin, int64_t end);
void oj_parallel_for(int64_t count, double work, oj_range_fn body, void *context);

/* The same, where a loop within `body` stays on its thread. */
void oj_parallel_outer_for(int64_t count, double work, oj_range_fn body, void *context);

/* Monotonic. */
double oj_seconds(void);

#endif
