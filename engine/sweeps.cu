/* The sweeps of a chain. */
#include "engine/gather.cuh"

extern "C" {
#include "reference/sweeps.h"
}

#define DEFINE(name, cost)                                                      \
    void oj_engine_##name(int64_t count, const oj_##name##_job *given) {        \
        const oj_##name##_job job = *given;                                     \
        oj_each(count, [=] __device__(int64_t k) { oj_##name##_at(&job, k); }); \
    }
OJ_SWEEPS(DEFINE)

namespace {

struct adder {
    __host__ __device__ oj_coherence_sums operator()(oj_coherence_sums a, oj_coherence_sums b) const {
        return {a.squares + b.squares, a.counted + b.counted};
    }
};

} // namespace

oj_coherence_sums oj_engine_cohere(const oj_planes *given, int64_t count) {
    const oj_planes planes = *given;
    return oj_gather<oj_coherence_sums, adder>(count, [=] __device__(int64_t first, int64_t step) {
        return oj_cohere(&planes, first, count, step);
    });
}
