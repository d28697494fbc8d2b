/* What the kernels of layer_norm, rms_norm and group_norm know about the rows and their parameters. */
#ifndef OJ_CUDA_NORM_CUH
#define OJ_CUDA_NORM_CUH

#include "cuda/normalize.cuh"

template <class A> struct oj_norm_rows {
    oj_parameter<A> weight, bias;
    oj_moments<A> *saved;
    oj_divider groups, channels, inner;
    A eps;
    bool centered;

    oj_norm_rows(const oj_args *args, const oj_norm &norm)
        : weight(oj_parameter<A>::input(args, OJ_NORM_WEIGHT)),
          bias(oj_parameter<A>::input(args, OJ_NORM_BIAS)), saved(static_cast<oj_moments<A> *>(args->saved)),
          groups(norm.groups), channels(norm.channels), inner(norm.inner), eps((A)norm.eps),
          centered(norm.centered) {}

    OJ_DEVICE int64_t first_parameter(int64_t row) const { return groups.peel(row) * channels.divisor; }

    /* The parameter of each value of a chunk. A pack never crosses the end of a plane. */
    template <class F>
    OJ_DEVICE typename F::held spread(oj_parameter<A> parameter, int64_t row, oj_chunk<F> chunk) const {
        int64_t first = first_parameter(row);
        if (F::PACK > 1 && inner.divisor == 1)
            return parameter.template in_call_of<typename F::T>(
                [&](auto *all) { return chunk.by_position(all + first); });
        int64_t at[F::PACKS];
        OJ_UNROLLED (i, F::PACKS)
            at[i] = first + (chunk.has(i * F::PACK) ? chunk.quotient(inner, i * chunk.step) : 0);
        return parameter.template in_call_of<typename F::T>([&](auto *all) {
            typename F::held values;
            OJ_UNROLLED (j, F::HELD) values.at[j] = oj_to_compute(all[at[j / F::PACK]]);
            return values;
        });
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
