/* A team for each line (rows.cuh, team.cuh). A line of up to 16,384 values stays in registers. A longer one
 * is read twice, the second time from its end, which is still in registers and in the cache. */
#include "cuda/logits.cuh"
#include "cuda/rows.cuh"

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

/* As oj_partition_of does, it starts from a finite maximum, and lets a NaN reach the sum. */
template <class T, int N, bool logarithmic>
__global__ void __launch_bounds__(OJ_ROW_MOST_THREADS)
    softmax_rows(oj_rows<T, N> rows, const T *__restrict__ x, T *__restrict__ y) {
    oj_row_team<T, N> team(rows);
    oj_pack<float, N> held[team.PACKS];
    team.load(held, x, -INFINITY);
    float maximum = team.reduce([&](int i, int k) { return held[i].at[k]; },
                                [](float a, float b) { return fmaxf(a, b); }, -FLT_MAX);
    float sum = team.sum([&](int i, int k) {
        float shifted = held[i].at[k] - maximum, power = oj_quick_exp(shifted);
        held[i].at[k] = logarithmic ? shifted : power;
        return power;
    });
    float normalizer = logarithmic ? logf(sum) : 1 / sum;
    OJ_UNROLLED (i, team.PACKS) {
        for (float &value : held[i].at) value = logarithmic ? value - normalizer : value * normalizer;
        team.store(y, i, held[i]);
    }
}

/* Adds a 0 that the compiler cannot see. It then widens the elements again, where it would keep them in twice
 * the registers, and spill. */
template <int N, class T> OJ_DEVICE void forget_widened(oj_raw_pack<N, T> &raw) {
    if constexpr (oj_raw_pack<N, T>::IN_WORDS)
        for (uint32_t &word : raw.stored.at) word += blockDim.z - 1;
}

template <class T, int N, bool logarithmic>
__global__ void __launch_bounds__(OJ_ROW_MOST_THREADS)
    softmax_rows_backward(oj_rows<T, N> rows, const T *__restrict__ y, const T *__restrict__ grad_y,
                          T *__restrict__ grad_x) {
    oj_row_team<T, N> team(rows);
    oj_raw_pack<N, T> result[team.PACKS], g[team.PACKS];
    team.load(g, grad_y);
    team.load(result, y);
    float sum = team.sum([&](int i, int k) { return logarithmic ? g[i][k] : g[i][k] * result[i][k]; });
    OJ_UNROLLED (i, team.PACKS) {
        forget_widened(result[i]), forget_widened(g[i]);
        oj_pack<float, N> values;
        OJ_UNROLLED (k, N)
            values.at[k] =
                logarithmic ? g[i][k] - oj_quick_exp(result[i][k]) * sum : result[i][k] * (g[i][k] - sum);
        team.store(grad_x, i, values);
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

template <class F> oj_status forward_in_teams(const oj_args *args) {
    using T = typename F::T;
    auto x = static_cast<const T *>(args->in[OJ_SOFTMAX_X]);
    auto y = static_cast<T *>(args->out[0]);
    oj_walk walk = oj_walk_lines<F>(oj_softmax_lines(args->p), OJ_WHOLE_LINES);
    return oj_launch(args->call, softmax_forward<F>, walk.grid(), walk, args->p->op->tag == OJ_LOG_SOFTMAX, x,
                     y);
}

template <class F> oj_status backward_in_teams(const oj_args *args) {
    using T = typename F::T;
    auto y = static_cast<const T *>(args->out[0]), grad_y = static_cast<const T *>(args->grad_y);
    auto grad_x = static_cast<T *>(args->grad[OJ_SOFTMAX_X]);
    oj_walk walk = oj_walk_lines<F>(oj_softmax_lines(args->p), OJ_WHOLE_LINES);
    return oj_launch(args->call, softmax_backward<F>, walk.grid(), walk, args->p->op->tag == OJ_LOG_SOFTMAX,
                     y, grad_y, grad_x);
}

template <class T, int N> oj_status phase_in_rows(const oj_args *args, oj_rows<T, N> rows) {
    bool logarithmic = args->p->op->tag == OJ_LOG_SOFTMAX;
    if (args->call->phase == OJ_FORWARD)
        return oj_launch(args->call, logarithmic ? softmax_rows<T, N, true> : softmax_rows<T, N, false>,
                         rows.grid(), rows, (const T *)args->in[OJ_SOFTMAX_X], (T *)args->out[0]);
    return oj_launch(
        args->call, logarithmic ? softmax_rows_backward<T, N, true> : softmax_rows_backward<T, N, false>,
        rows.grid(), rows, (const T *)args->out[0], (const T *)args->grad_y, (T *)args->grad[OJ_SOFTMAX_X]);
}

template <class F> oj_status phase(const oj_args *args) {
    using T = typename F::T;
    oj_lines lines = oj_softmax_lines(args->p);
    if constexpr (sizeof(T) <= sizeof(float)) {
        oj_rows<T> in_packs(args, lines.outer, lines.length);
        oj_rows<T, 1> in_elements(args, lines.outer, lines.length);
        if (lines.inner == 1 && in_packs.packs > 0) return phase_in_rows(args, in_packs);
        if (lines.inner == 1 && in_elements.packs > 0) return phase_in_rows(args, in_elements);
    }
    return args->call->phase == OJ_FORWARD ? forward_in_teams<F>(args) : backward_in_teams<F>(args);
}

} // namespace

extern "C" const oj_kernel oj_cuda_softmax[] = {
    {"softmax", OJ_BY_FORMAT(run_of, phase), OJ_BY_FORMAT(run_of, phase), nullptr, OJ_AS_STORED},
    {"log_softmax", OJ_BY_FORMAT(run_of, phase), OJ_BY_FORMAT(run_of, phase), nullptr, OJ_AS_STORED},
    {},
};
