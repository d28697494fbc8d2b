/* The sweeps of a chain. */
#include "engine/launch.cuh"

extern "C" {
#include "reference/sweeps.h"
}

#define DEFINE(name, cost)                                                      \
    void oj_engine_##name(int64_t count, const oj_##name##_job *given) {        \
        const oj_##name##_job job = *given;                                     \
        oj_each(count, [=] __device__(int64_t k) { oj_##name##_at(&job, k); }); \
    }
OJ_SWEEPS(DEFINE)
