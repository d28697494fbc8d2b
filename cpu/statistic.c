/* The terms of kernels/statistic.h, for sweep.c. */
#include "kernels/statistic.h"
#include "cpu/sweep.h"

OJ_INLINE vreal power(vreal size, real c) {
    if (c == 2) return size * size;
    if (c == 0 || c == 1) return c == 0 ? v_set(1) : size;
    return c == (real)0.5 ? v_sqrt(size) : v_pow(size, v_set(c));
}

OJ_INLINE vreal shift(vreal a) {
    return v_keep(v_abs(a) != (real)INFINITY, a);
}

OJ_INLINE vreal signed_as(vreal x, vreal size) {
    return v_keep(x != 0, v_copysign(v_set(1), x) * size);
}

OJ_INLINE vreal term_of(oj_statistic_term term, vreal x, vreal a, vreal b, real c) {
    switch (term) {
    case OJ_TERM_SCALED: return c * x;
    case OJ_TERM_SCALED_SIZE: return c * v_abs(x);
    case OJ_TERM_POWER: return c == 0 ? v_keep(x != 0, v_set(1)) : power(v_abs(x), c);
    case OJ_TERM_SQUARED_GAP: return (x - a) * (x - a);
    case OJ_TERM_SHIFTED_EXP: return v_exp(x - shift(a));
    case OJ_TERM_SHIFTED_LOG: return v_log(x) + shift(a);
    case OJ_TERM_IS_SIZE: return v_keep(v_abs(x) == a, v_set(1));
    case OJ_TERM_QUOTIENT: return v_keep(a != 0, x / power(a, c));
    case OJ_TERM_GAP_TIMES: return (x - a) * (b * c);
    case OJ_TERM_EXP_TIMES: return v_exp(x - a) * b;
    case OJ_TERM_SIZE_SHARE: return v_keep(v_abs(x) == a, signed_as(x, b));
    default: return signed_as(x, power(v_abs(x), c) * a);
    }
}

static void OJ_TYPED(statistic_terms)(int kind, oj_terms to, const oj_run *operands) {
    const oj_run x = operands[0], a = operands[1], b = operands[2];
    V_WRITE(to.data, to.count, to.streams, i, n,
            term_of((oj_statistic_term)kind, oj_run_load(x, i, n), oj_run_load(a, i, n), oj_run_load(b, i, n),
                    to.parameter));
}

static oj_status OJ_TYPED(statistic)(const oj_args *args) {
    const oj_statistic_passes all = oj_statistic_passes_of(args);
    for (const oj_statistic_pass *pass = all.passes; pass < all.passes + all.count; pass++) {
        const oj_sweep_job job = {pass->sweep,
                                  {pass->operands[0], pass->operands[1], pass->operands[2]},
                                  OJ_TYPED(statistic_terms),
                                  (int)pass->term,
                                  .cost = 3,
                                  .largest = pass->largest,
                                  .parameter = (real)pass->parameter};
        oj_run_sweep(&job, pass->result, (char *)args->workspace + all.bytes);
    }
    return OJ_OK;
}

static oj_status plan(const oj_args *args, oj_support *support) {
    const oj_statistic_passes all = oj_statistic_passes_of(args);
    int64_t most = 0;
    for (int k = 0; k < all.count; k++)
        most = oj_max(most, (int64_t)oj_sweep_workspace(&all.passes[k].sweep));
    support->workspace_bytes = all.bytes + (size_t)most;
    return OJ_OK;
}

#define KERNEL(op) \
    { op, OJ_TYPED(statistic), OJ_TYPED(statistic), plan }

OJ_CPU_KERNELS(statistic) = {KERNEL("var"), KERNEL("logsumexp"), KERNEL("vector_norm"), {0}};
