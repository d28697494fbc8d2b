/* The reductions, on the kernels of sweep.cuh. amax finds where its maximum lies, as argmax does, and
 * saves that, so its backward reads no x: the first of the tied elements takes the whole gradient. */
#include "cuda/sweep.cuh"

#include <type_traits>

extern "C" {
#include "ops/reduce.h"
}

namespace {

template <class R> struct candidate {
    R value;
    int64_t offset;
};

/* Turns the order round, so that the smallest value is found as the largest. */
template <class R> OJ_DEVICE R opposite(R value) {
    return -value;
}

OJ_DEVICE int64_t opposite(int64_t value) {
    return ~value;
}

template <class T, bool least> struct first_largest {
    using state = candidate<oj_compute<T>>;
    T *values; /* may be null */
    int64_t *positions;
    oj_divider unit; /* of a position, in elements */

    /* Where every term is the lowest value, none replaces this, and it is right. */
    OJ_DEVICE static state empty() {
        if constexpr (std::is_integral_v<T>)
            return {INT64_MIN, 0};
        else
            return {-INFINITY, 0};
    }

    OJ_DEVICE static bool beats(oj_compute<T> a, oj_compute<T> b) { return !(a <= b) && b == b; }

    OJ_DEVICE static void add(state &best, oj_compute<T> term, int64_t offset) {
        if (least) term = opposite(term);
        if (beats(term, best.value)) best = {term, offset};
    }

    OJ_DEVICE state operator()(state a, state b) const {
        return beats(a.value, b.value) || (!beats(b.value, a.value) && a.offset < b.offset) ? a : b;
    }

    OJ_DEVICE void finish(int64_t i, state best) const {
        if (values) values[i] = oj_narrow<T>(least ? opposite(best.value) : best.value);
        positions[i] = unit.quotient(best.offset);
    }
};

template <class T>
__global__ void place_gradients(T *grad_x, const T *grad_y, const int64_t *positions, int64_t unit,
                                oj_device_nest results) {
    OJ_GRID_LOOP(i, results.count) grad_x[oj_spot<1>(results, i).at[0] + positions[i] * unit] = grad_y[i];
}

/* For a mean of nothing it is infinite, and 0 times that is NaN. */
double scale_of(const oj_problem *p) {
    return p->op->tag == OJ_MEAN ? 1 / (double)oj_reduced_count(p) : 1;
}

oj_status sum_forward(const oj_args *args) {
    return oj_cuda_sum(args, oj_reducing_sweep(args->p), args->in[OJ_REDUCE_X], args->out[0],
                       scale_of(args->p));
}

oj_status sum_integers(const oj_args *args) {
    oj_sweep sweep = oj_reducing_sweep(args->p);
    return oj_sweep_sum<oj_word>(args, sweep, oj_elements<oj_word>{{sweep, 0, args->in[OJ_REDUCE_X]}},
                                 args->out[0]);
}

oj_status sum_backward(const oj_args *args) {
    const oj_desc *x = &args->p->in[OJ_REDUCE_X], y = oj_reduced_shape(args->p),
                  *operands[OJ_SWEEP_OPERANDS] = {&y};
    return oj_cuda_sum(args, oj_plan_sweep(x, x, operands), args->grad_y, args->grad[OJ_REDUCE_X],
                       scale_of(args->p));
}

/* Where a call keeps the positions of its extremes, and their unit in elements. */
struct positions_of {
    int64_t *data, unit;

    explicit positions_of(const oj_args *args) {
        int result = oj_position_result(args->p);
        data = (int64_t *)(result < 0 ? args->saved : args->out[result]);
        unit = result < 0 ? 1 : oj_reduced_lines(args->p).inner;
    }
};

template <class T, bool least> oj_status max_forward(const oj_args *args) {
    oj_sweep sweep = oj_reducing_sweep(args->p);
    positions_of positions(args);
    first_largest<T, least> reducer = {oj_position_result(args->p) == 0 ? nullptr : (T *)args->out[0],
                                       positions.data, oj_divider(positions.unit)};
    return oj_sweep_reduce(args, sweep, oj_elements<T>{{sweep, 0, args->in[OJ_REDUCE_X]}}, reducer);
}

template <class T> oj_status max_backward(const oj_args *args) {
    oj_device_nest results(oj_reducing_sweep(args->p).kept);
    positions_of positions(args);
    OJ_TRY(oj_cuda_zero(args, args->grad[OJ_REDUCE_X], oj_bytes(&args->p->in[OJ_REDUCE_X])));
    return oj_launch(args->call, place_gradients<T>, oj_grid_for(results.count), (T *)args->grad[OJ_REDUCE_X],
                     (const T *)args->grad_y, positions.data, positions.unit, results);
}

/* The widest state's workspace serves every dtype. */
template <class Reducer> oj_status plan(const oj_args *args, oj_support *support) {
    const oj_problem *p = args->p;
    if (args->call->phase != OJ_FORWARD) return OJ_OK;
    support->workspace_bytes = oj_sweep_workspace<Reducer>(oj_reducing_sweep(p));
    if (p->op->tag == OJ_AMAX || p->op->tag == OJ_AMIN)
        support->saved_bytes = (size_t)oj_count(p->out) * sizeof(int64_t);
    return OJ_OK;
}

constexpr oj_kernel sum_row(const char *op) {
    return oj_with_integers({op, sum_forward, sum_backward, plan<oj_summation<double>>, OJ_AS_STORED},
                            sum_integers);
}

template <bool least> constexpr oj_kernel max_row(const char *op) {
    return oj_with_integers({op, OJ_STORED_TYPES(max_forward, least), OJ_STORED_TYPES(max_backward),
                             plan<first_largest<double, least>>, OJ_AS_STORED},
                            max_forward<int64_t, least>);
}

} // namespace

extern "C" const oj_kernel oj_cuda_reduce[] = {
    sum_row("sum"),        sum_row("mean"),          max_row<false>("amax"),
    max_row<true>("amin"), max_row<false>("argmax"), max_row<true>("argmin"),
    max_row<false>("max"), max_row<true>("min"),     {},
};
