#include "reference/sweeps.h"

#include "base/parallel.h"
#include "reference/vector_sweeps.h"

/* The job is copied, so that the compiler knows that no store changes it. */
#define DEFINE(name, cost)                                                                          \
    OJ_INNER_LOOP static void name##_range(void *context, int thread, int64_t begin, int64_t end) { \
        (void)thread;                                                                               \
        const oj_##name##_job job = *(const oj_##name##_job *)context;                              \
        if (OJ_SWEEP_ON_VECTORS(&job, begin, end)) return;                                          \
        for (int64_t k = begin; k < end; k++) oj_##name##_at(&job, k);                              \
    }                                                                                               \
    void oj_##name(bool on_gpu, int64_t count, const oj_##name##_job *job) {                        \
        if (on_gpu)                                                                                 \
            OJ_ENGINE(oj_engine_##name)(count, job);                                                \
        else                                                                                        \
            oj_parallel_for(count, (double)(cost) * (double)count, name##_range, (void *)job);      \
    }
OJ_SWEEPS(DEFINE)
