/* The terms of kernels/statistic.h, for sweep.cuh. */
#include "cuda/sweep.cuh"

extern "C" {
#include "kernels/statistic.h"
}

namespace {

/* Not inlined: every kernel would hold a dozen copies of pow. */
template <class T> __device__ __noinline__ T any_power(T size, T c) {
    return c == 0 ? 1 : c == T(0.5) ? sqrt(size) : pow(size, c);
}

template <class T> struct statistic_terms {
    static constexpr int operands = OJ_SWEEP_OPERANDS;
    using pack = oj_terms<T>;
    oj_operand<T> tensors[operands];
    oj_statistic_term term;
    T c;

    explicit statistic_terms(const oj_statistic_pass &pass) : term(pass.term), c((T)pass.parameter) {
        for (int k = 0; k < operands; k++) tensors[k] = {pass.sweep, k, pass.operands[k]};
    }

    OJ_DEVICE T power(T size) const { return c == 2 ? size * size : c == 1 ? size : any_power(size, c); }
    OJ_DEVICE static T shift(T a) { return isinf(a) ? 0 : a; }
    OJ_DEVICE static T signed_as(T x, T size) { return x == 0 ? 0 : x < 0 ? -size : size; }

    OJ_DEVICE T term_of(T x, T a, T b) const {
        switch (term) {
        case OJ_TERM_SCALED: return c * x;
        case OJ_TERM_SCALED_SIZE: return c * fabs(x);
        case OJ_TERM_POWER: return c == 0 ? T(x != 0) : power(fabs(x));
        case OJ_TERM_SQUARED_GAP: return (x - a) * (x - a);
        case OJ_TERM_SHIFTED_EXP: return exp(x - shift(a));
        case OJ_TERM_SHIFTED_LOG: return log(x) + shift(a);
        case OJ_TERM_IS_SIZE: return T(fabs(x) == a);
        case OJ_TERM_QUOTIENT: return a == 0 ? 0 : x / power(a);
        case OJ_TERM_GAP_TIMES: return (x - a) * (b * c);
        case OJ_TERM_EXP_TIMES: return exp(x - a) * b;
        case OJ_TERM_SIZE_SHARE: return fabs(x) == a ? signed_as(x, b) : 0;
        default: return signed_as(x, power(fabs(x)) * a);
        }
    }

    OJ_DEVICE pack load(const int64_t *at, int lanes) const {
        pack x = tensors[0].load(at[0], lanes), a = tensors[1].load(at[1], lanes),
             b = tensors[2].load(at[2], lanes);
#pragma unroll
        for (int k = 0; k < oj_sweep_pack<T>; k++) x.at[k] = term_of(x.at[k], a.at[k], b.at[k]);
        return x;
    }
};

template <class T> struct maximum : oj_larger {
    using state = T;
    T *result;

    OJ_DEVICE static T empty() { return -INFINITY; }
    OJ_DEVICE static void add(T &top, T term, int64_t /* offset */) { top = oj_larger()(top, term); }
    OJ_DEVICE void finish(int64_t i, T top) const { result[i] = top; }
};

template <class T> oj_status statistic(const oj_args *args) {
    const oj_statistic_passes all = oj_statistic_passes_of(args);
    oj_args rest = *args;
    rest.workspace = (char *)args->workspace + all.bytes;
    for (const oj_statistic_pass *pass = all.passes; pass < all.passes + all.count; pass++) {
        statistic_terms<T> terms(*pass);
        OJ_TRY(pass->largest ? oj_sweep_reduce(&rest, pass->sweep, terms, maximum<T>{{}, (T *)pass->result})
                             : oj_sweep_sum<T>(&rest, pass->sweep, terms, pass->result));
    }
    return OJ_OK;
}

oj_status plan(const oj_args *args, oj_support *support) {
    const oj_statistic_passes all = oj_statistic_passes_of(args);
    int64_t most = 0;
    for (int k = 0; k < all.count; k++)
        most = oj_max(most, oj_sweep_workspace<oj_summation<double>>(all.passes[k].sweep));
    support->workspace_bytes = all.bytes + most;
    return OJ_OK;
}

constexpr oj_kernel row(const char *op) {
    return {op, OJ_WIDENED_TYPES(statistic), OJ_WIDENED_TYPES(statistic), plan};
}

} // namespace

extern "C" const oj_kernel oj_cuda_statistic[] = {row("var"), row("logsumexp"), row("vector_norm"), {}};
