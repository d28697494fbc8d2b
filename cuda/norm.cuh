/* What the kernels of layer_norm, rms_norm and group_norm know about the rows and their parameters. */
#ifndef OJ_CUDA_NORM_CUH
#define OJ_CUDA_NORM_CUH

#include "cuda/normalize.cuh"

template <class A> struct oj_norm_rows {
    const A *weight, *bias;
    oj_moments<A> *saved;
    oj_divider groups, channels, inner;
    A eps;
    bool centered;

    oj_norm_rows(const oj_args *args, const oj_norm &norm)
        : weight(static_cast<const A *>(args->in[OJ_NORM_WEIGHT])),
          bias(static_cast<const A *>(args->in[OJ_NORM_BIAS])),
          saved(static_cast<oj_moments<A> *>(args->saved)), groups(norm.groups), channels(norm.channels),
          inner(norm.inner), eps((A)norm.eps), centered(norm.centered) {}

    OJ_DEVICE int64_t first_parameter(int64_t row) const { return groups.peel(row) * channels.divisor; }

    /* The parameter of each value of a chunk. A pack never crosses the end of a plane. */
    template <class F>
    OJ_DEVICE typename F::held spread(const A *parameters, int64_t row, oj_chunk<F> chunk) const {
        parameters += first_parameter(row);
        if (F::PACK > 1 && inner.divisor == 1) return chunk.by_position(parameters);
        typename F::held values;
        OJ_UNROLLED (j, F::HELD) {
            if (j % F::PACK > 0)
                values.at[j] = values.at[j - 1];
            else
                values.at[j] = chunk.has(j) ? parameters[chunk.quotient(inner, chunk.offset(j))] : 0;
        }
        return values;
    }

    template <class F> OJ_DEVICE void scale(typename F::held &values, int64_t row, oj_chunk<F> chunk) const {
        if (!weight) return;
        typename F::held by = spread(weight, row, chunk);
        OJ_UNROLLED (j, F::HELD) values.at[j] *= by.at[j];
    }
};

inline int64_t oj_norm_run(const oj_problem *p) {
    oj_norm norm = oj_norm_of(p);
    return norm.inner == 1 ? norm.length : norm.inner;
}

template <class F> oj_walk oj_walk_rows(const oj_norm &norm, oj_cutting cutting) {
    return oj_walk_lines<F>({norm.rows, norm.length, 1}, cutting);
}

oj_status oj_norm_backward(const oj_args *args);
oj_status oj_norm_plan_backward(const oj_args *args, oj_support *support);

#endif
