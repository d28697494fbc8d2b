/* The terms of kernels/statistic.h, for sweep.cuh. The call's tensors are taken as they are stored, and the
 * intermediates in the compute type, so each operand and result has its dtype at run time. */
#include "cuda/rows.cuh"
#include "cuda/sweep.cuh"

extern "C" {
#include "kernels/statistic.h"
#include "ops/statistic.h"
}

namespace {

template <class T> struct statistic_terms {
    static constexpr int operands = OJ_SWEEP_OPERANDS, N = 32 / sizeof(T);
    using pack = oj_pack<T, N>;
    oj_operand<char> tensors[operands];
    oj_dtype dtypes[operands];
    oj_statistic_term term;
    T c;

    template <class F>
    statistic_terms(const oj_statistic_pass &pass, F dtype_of) : term(pass.term), c((T)pass.parameter) {
        for (int k = 0; k < operands; k++) {
            bool is_used = k == 0 || pass.operands[k] != pass.operands[0];
            tensors[k] = {pass.sweep, k, is_used ? pass.operands[k] : nullptr};
            dtypes[k] = dtype_of(pass.operands[k]);
        }
    }

    OJ_DEVICE static T shift(T a) { return isinf(a) ? 0 : a; }
    OJ_DEVICE static T signed_as(T x, T size) { return x == 0 ? 0 : x < 0 ? -size : size; }

    OJ_DEVICE static T term_of(oj_statistic_term term, T c, T x, T a, T b) {
        auto power = [&](T size) {
            return c == 2        ? size * size
                   : c == 1      ? size
                   : c == 0      ? 1
                   : c == T(0.5) ? sqrt(size)
                                 : pow(size, c);
        };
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

    OJ_DEVICE pack operand(int k, int64_t at, int lanes) const {
        pack values = {};
        if (tensors[k].data && tensors[k].moves)
            oj_as_stored<T>(dtypes[k], [&](auto stored) {
                values =
                    oj_load_some<N>(reinterpret_cast<const decltype(stored) *>(tensors[k].data) + at, lanes);
            });
        if (!tensors[k].data || tensors[k].moves) return values;
        T only = oj_load_any<T>(tensors[k].data, dtypes[k], at);
        for (T &value : values.at) value = only;
        return values;
    }

    /* The terms that the commonest calls take over all of x branch once for a pack. */
    OJ_DEVICE pack load(const int64_t *at, int lanes) const {
        pack x = operand(0, at[0], lanes), a = operand(1, at[1], lanes), b = operand(2, at[2], lanes);
        auto each = [&](auto f) {
            OJ_UNROLLED (k, N) x.at[k] = f(x.at[k], a.at[k], b.at[k]);
            return x;
        };
        auto as = [&](oj_statistic_term known, T parameter) {
            return each([&](T p, T q, T r) { return term_of(known, parameter, p, q, r); });
        };
        if constexpr (sizeof(T) == sizeof(float)) {
            if (term == OJ_TERM_SCALED) return as(OJ_TERM_SCALED, c);
            if (term == OJ_TERM_POWER && c == 2) return as(OJ_TERM_POWER, 2);
            if (term == OJ_TERM_SLOPE && c == 1) return as(OJ_TERM_SLOPE, 1);
            if (term == OJ_TERM_SQUARED_GAP) return as(OJ_TERM_SQUARED_GAP, c);
            if (term == OJ_TERM_GAP_TIMES) return as(OJ_TERM_GAP_TIMES, c);
            if (term == OJ_TERM_SHIFTED_EXP) return as(OJ_TERM_SHIFTED_EXP, c);
            if (term == OJ_TERM_EXP_TIMES) return as(OJ_TERM_EXP_TIMES, c);
        }
        return each([&](T p, T q, T r) { return any_term(term, c, p, q, r); });
    }

    __device__ __noinline__ static T any_term(oj_statistic_term term, T c, T x, T a, T b) {
        return term_of(term, c, x, a, b);
    }
};

template <class T, class Combine> struct reducer : Combine {
    using state = T;
    void *result;
    oj_dtype dtype;

    OJ_DEVICE static T empty() { return std::is_same_v<Combine, oj_larger> ? -INFINITY : 0; }
    OJ_DEVICE static void add(T &all, T term, int64_t /* offset */) { all = Combine()(all, term); }
    OJ_DEVICE void finish(int64_t i, T all) const { oj_store_any(result, dtype, i, all); }
};

template <class T>
__global__ void map_terms(statistic_terms<T> terms, void *result, oj_dtype dtype, oj_device_nest nest) {
#pragma unroll 1
    OJ_GRID_LOOP(i, nest.count) {
        oj_spot<OJ_SWEEP_OPERANDS> spot(nest, i);
        auto values = terms.load(spot.at, spot.lanes);
        oj_as_stored<T>(dtype, [&](auto stored) {
            oj_store_some<statistic_terms<T>::N>(static_cast<decltype(stored) *>(result) + spot.first,
                                                 spot.lanes, values);
        });
    }
}

oj_statistic_passes passes_of(const oj_args *args) {
    oj_args wide = *args;
    wide.dtype = oj_compute_dtype(args->dtype);
    return oj_statistic_passes_of(&wide);
}

template <class T> oj_status statistic(const oj_args *args) {
    const oj_statistic_passes all = passes_of(args);
    auto dtype_of = [&](const void *tensor) {
        bool is_intermediate = (uintptr_t)tensor - (uintptr_t)args->workspace < all.bytes;
        return is_intermediate ? oj_compute_dtype(args->dtype) : args->dtype;
    };
    oj_args rest = *args;
    rest.workspace = (char *)args->workspace + all.bytes;
    for (const oj_statistic_pass *pass = all.passes; pass < all.passes + all.count; pass++) {
        statistic_terms<T> terms(*pass, dtype_of);
        oj_dtype dtype = dtype_of(pass->result);
        oj_device_nest nest(pass->sweep.kept, statistic_terms<T>::N);
        OJ_TRY(
            pass->sweep.reduced.count == 1 ? oj_launch(args->call, map_terms<T>, oj_grid_for(nest.count),
                                                       terms, pass->result, dtype, nest)
            : pass->largest
                ? oj_sweep_reduce(&rest, pass->sweep, terms, reducer<T, oj_larger>{{}, pass->result, dtype})
                : oj_sweep_reduce(&rest, pass->sweep, terms, reducer<T, oj_plus>{{}, pass->result, dtype}));
    }
    return OJ_OK;
}

/* Of rows that fit in registers: the variance, in one pass over memory, or else the 2-norm. */
template <class T>
__global__ void __launch_bounds__(OJ_ROW_MOST_THREADS)
    squares_of_rows(oj_rows<T> rows, const T *x, T *y, bool is_var, float scale) {
    oj_row_team<T> team(rows);
    oj_pack<float, oj_lanes<T>> held[team.PACKS];
    team.load(held, x);
    float squares = team.center(held, is_var).squares;
    if (team.leads()) y[team.row] = oj_narrow<T>(is_var ? squares * scale : sqrtf(squares));
}

template <class T> oj_status forward(const oj_args *args) {
    if constexpr (sizeof(T) <= sizeof(float)) {
        const oj_problem *p = args->p;
        bool is_var = p->op->tag == OJ_VAR, is_norm = !is_var && p->op->tag != OJ_LOGSUMEXP;
        oj_sweep sweep = oj_reducing_sweep(p);
        oj_rows<T> rows(args, sweep.kept.count, sweep.reduced.count);
        if ((is_var || (is_norm && oj_float(p, OJ_NORM_ORD) == 2)) && sweep.along_rows &&
            sweep.reduced.depth == 1 && rows.packs > 0)
            return oj_launch(args->call, squares_of_rows<T>, rows.grid(), rows,
                             (const T *)args->in[OJ_REDUCE_X], (T *)args->out[0], is_var,
                             is_var ? (float)(1 / oj_degrees_of_freedom(p)) : 1);
    }
    return statistic<oj_compute<T>>(args);
}

oj_status plan(const oj_args *args, oj_support *support) {
    const oj_statistic_passes all = passes_of(args);
    int64_t most = 0;
    for (int k = 0; k < all.count; k++)
        most = oj_max(most, oj_sweep_workspace<oj_summation<double>>(all.passes[k].sweep));
    support->workspace_bytes = all.bytes + most;
    return OJ_OK;
}

constexpr oj_kernel row(const char *op) {
    return {op, OJ_STORED_TYPES(forward), OJ_WIDENED_TYPES(statistic), plan, OJ_AS_STORED};
}

} // namespace

extern "C" const oj_kernel oj_cuda_statistic[] = {row("var"), row("logsumexp"), row("vector_norm"), {}};
