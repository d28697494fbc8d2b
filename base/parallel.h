/* A parallel loop for the supervisor and the references, which link no OpenMP. */
#ifndef OJ_BASE_PARALLEL_H
#define OJ_BASE_PARALLEL_H

#include <stdint.h>

enum { OJ_MAX_THREADS = 64 };

/* The cores that this process may use, by its affinity and its cgroup's quota. */
int oj_core_count(void);

/* Calls body(context, thread, begin, end) on ranges that cover [0, count), with `thread` below
 * OJ_MAX_THREADS. `work` is a rough count of operations: a small loop stays on the calling thread. */
typedef void (*oj_range_fn)(void *context, int thread, int64_t begin, int64_t end);
void oj_parallel_for(int64_t count, double work, oj_range_fn body, void *context);

/* Monotonic. */
double oj_seconds(void);

#endif
