/* A team for each line (team.cuh). A line of up to 16,384 values stays in registers. A longer one is read
 * twice, the second time from its end, which is still in registers and in the cache. */
#include "cuda/logits.cuh"

extern "C" {
#include "ops/softmax.h"
}

namespace {

template <class F, class T = typename F::T, class A = typename F::A>
__global__ void __launch_bounds__(OJ_LARGEST_TEAM)
    softmax_forward(oj_walk walk, bool logarithmic, const T *__restrict__ x, T *__restrict__ y) {

    oj_team<F> team(walk);
    typename F::held held;
    oj_partition<A> z = oj_partition_of(team, x, held);
    A normalizer = logarithmic ? log(z.sum) : 1 / z.sum;
    for (int64_t c = walk.chunks - 1; c >= 0; c--) {
        oj_chunk<F> chunk = team.chunk(c);
        if (c < walk.chunks - 1) held = team.load(x, chunk);
        OJ_UNROLLED (j, F::HELD) {
            A shifted = held.at[j] - z.maximum;
            held.at[j] = logarithmic ? shifted - normalizer : oj_quick_exp(shifted) * normalizer;
        }
        team.store(y, chunk, held);
    }
}

template <class F, class T = typename F::T, class A = typename F::A>
__global__ void __launch_bounds__(OJ_LARGEST_TEAM)
    softmax_backward(oj_walk walk, bool logarithmic, const T *__restrict__ y, const T *__restrict__ grad_y,
                     T *__restrict__ grad_x) {

    oj_team<F> team(walk);
    typename F::held result = {}, g = {};
    A sum = 0;
    for (int64_t c = 0; c < walk.chunks; c++) {
        oj_chunk<F> chunk = team.chunk(c);
        g = team.load(grad_y, chunk);
        result = team.load(y, chunk);
        OJ_UNROLLED (j, F::HELD) sum += logarithmic ? g.at[j] : g.at[j] * result.at[j];
    }
    sum = team.sum(sum);
    for (int64_t c = walk.chunks - 1; c >= 0; c--) {
        oj_chunk<F> chunk = team.chunk(c);
        if (c < walk.chunks - 1) {
            g = team.load(grad_y, chunk);
            result = team.load(y, chunk);
        }
        if (logarithmic) {
            OJ_UNROLLED (j, F::HELD) g.at[j] -= oj_quick_exp(result.at[j]) * sum;
        } else {
            OJ_UNROLLED (j, F::HELD) g.at[j] = result.at[j] * (g.at[j] - sum);
        }
        team.store(grad_x, chunk, g);
    }
}

int64_t run_of(const oj_problem *p) {
    return oj_run_of(oj_softmax_lines(p));
}

template <class F> oj_status forward(const oj_args *args) {
    using T = typename F::T;
    auto x = static_cast<const T *>(args->in[OJ_SOFTMAX_X]);
    auto y = static_cast<T *>(args->out[0]);
    oj_walk walk = oj_walk_lines<F>(oj_softmax_lines(args->p), OJ_WHOLE_LINES);
    return oj_launch(args->call, softmax_forward<F>, walk.grid(), walk, args->p->op->tag == OJ_LOG_SOFTMAX, x,
                     y);
}

template <class F> oj_status backward(const oj_args *args) {
    using T = typename F::T;
    auto y = static_cast<const T *>(args->out[0]), grad_y = static_cast<const T *>(args->grad_y);
    auto grad_x = static_cast<T *>(args->grad[OJ_SOFTMAX_X]);
    oj_walk walk = oj_walk_lines<F>(oj_softmax_lines(args->p), OJ_WHOLE_LINES);
    return oj_launch(args->call, softmax_backward<F>, walk.grid(), walk, args->p->op->tag == OJ_LOG_SOFTMAX,
                     y, grad_y, grad_x);
}

} // namespace

extern "C" const oj_kernel oj_cuda_softmax[] = {
    {"softmax", OJ_BY_FORMAT(run_of, forward), OJ_BY_FORMAT(run_of, backward), nullptr, OJ_AS_STORED},
    {"log_softmax", OJ_BY_FORMAT(run_of, forward), OJ_BY_FORMAT(run_of, backward), nullptr, OJ_AS_STORED},
    {},
};
