/* The reductions, on the kernels of sweep.cuh. amax finds where its maximum lies, as argmax does, and
 * saves that, so its backward reads no x: the first of the tied elements takes the whole gradient. */
#include "cuda/sweep.cuh"

extern "C" {
#include "ops/reduce.h"
}

namespace {

template <class R> struct candidate {
    R value;
    int64_t offset;
};

template <class T> struct first_largest {
    using state = candidate<oj_compute<T>>;
    T *values; /* may be null */
    int64_t *positions;
    oj_divider unit; /* of a position, in elements */

    /* Where every term is -inf, none replaces this, and it is right. */
    OJ_DEVICE static state empty() { return {-INFINITY, 0}; }

    OJ_DEVICE static bool beats(oj_compute<T> a, oj_compute<T> b) { return !(a <= b) && b == b; }

    OJ_DEVICE static void add(state &best, oj_compute<T> term, int64_t offset) {
        if (beats(term, best.value)) best = {term, offset};
    }

    OJ_DEVICE state operator()(state a, state b) const {
        return beats(a.value, b.value) || (!beats(b.value, a.value) && a.offset < b.offset) ? a : b;
    }

    OJ_DEVICE void finish(int64_t i, state best) const {
        if (values) values[i] = oj_narrow<T>(best.value);
        positions[i] = unit.quotient(best.offset);
    }
};

template <class T>
__global__ void place_gradients(T *grad_x, const T *grad_y, const int64_t *offsets, oj_device_nest results) {
    OJ_GRID_LOOP(i, results.count) grad_x[oj_spot<1>(results, i).at[0] + offsets[i]] = grad_y[i];
}

oj_sweep reducing_sweep(const oj_problem *p) {
    const oj_desc *operands[OJ_SWEEP_OPERANDS] = {&p->in[OJ_REDUCE_X]}, y = oj_reduced_shape(p);
    return oj_plan_sweep(operands[0], &y, operands);
}

/* For a mean of nothing it is infinite, and 0 times that is NaN. */
double scale_of(const oj_problem *p) {
    return p->op->tag == OJ_MEAN ? 1 / (double)oj_reduced_count(p) : 1;
}

template <class T> oj_status sum_forward(const oj_args *args) {
    oj_sweep sweep = reducing_sweep(args->p);
    return oj_sweep_sum<T>(args, sweep, oj_elements<T>{{sweep, 0, args->in[OJ_REDUCE_X]}}, args->out[0],
                           scale_of(args->p));
}

template <class T> oj_status sum_backward(const oj_args *args) {
    const oj_desc *x = &args->p->in[OJ_REDUCE_X], y = oj_reduced_shape(args->p),
                  *operands[OJ_SWEEP_OPERANDS] = {&y};
    oj_sweep sweep = oj_plan_sweep(x, x, operands);
    return oj_sweep_sum<T>(args, sweep, oj_elements<T>{{sweep, 0, args->grad_y}}, args->grad[OJ_REDUCE_X],
                           scale_of(args->p));
}

template <class T> oj_status max_forward(const oj_args *args) {
    oj_sweep sweep = reducing_sweep(args->p);
    first_largest<T> reducer = {(T *)args->out[0], (int64_t *)args->saved, oj_divider(1)};
    if (args->p->op->tag == OJ_ARGMAX) /* its reduced positions are one loop */
        reducer = {nullptr, (int64_t *)args->out[0], oj_divider(sweep.reduced.loops[0].strides[0])};
    return oj_sweep_reduce(args, sweep, oj_elements<T>{{sweep, 0, args->in[OJ_REDUCE_X]}}, reducer);
}

template <class T> oj_status amax_backward(const oj_args *args) {
    oj_device_nest results(reducing_sweep(args->p).kept, false);
    OJ_TRY(oj_cuda_zero(args, args->grad[OJ_REDUCE_X], oj_bytes(&args->p->in[OJ_REDUCE_X])));
    return oj_launch(args->call, place_gradients<T>, oj_grid_for(results.count), (T *)args->grad[OJ_REDUCE_X],
                     (const T *)args->grad_y, (const int64_t *)args->saved, results);
}

/* The widest state's workspace serves every dtype. */
template <class Reducer> oj_status plan(const oj_args *args, oj_support *support) {
    if (args->call->phase != OJ_FORWARD) return OJ_OK;
    support->workspace_bytes = oj_sweep_workspace<Reducer>(reducing_sweep(args->p));
    if (args->p->op->tag == OJ_AMAX) support->saved_bytes = (size_t)oj_count(args->p->out) * sizeof(int64_t);
    return OJ_OK;
}

} // namespace

extern "C" const oj_kernel oj_cuda_reduce[] = {
    {"sum", OJ_STORED_TYPES(sum_forward), OJ_STORED_TYPES(sum_backward), plan<oj_summation<double>>,
     OJ_AS_STORED},
    {"mean", OJ_STORED_TYPES(sum_forward), OJ_STORED_TYPES(sum_backward), plan<oj_summation<double>>,
     OJ_AS_STORED},
    {"amax", OJ_STORED_TYPES(max_forward), OJ_STORED_TYPES(amax_backward), plan<first_largest<double>>,
     OJ_AS_STORED},
    {"argmax", OJ_STORED_TYPES(max_forward), nullptr, plan<first_largest<double>>, OJ_AS_STORED},
    {},
};
