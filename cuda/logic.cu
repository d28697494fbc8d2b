/* Comparisons of floating values, and the choice between them, a pack for each thread. elementwise.cu has
 * the integers. */
#include "cuda/elementwise.cuh"
#include "cuda/sweep.cuh"

extern "C" {
#include "kernels/elementwise.h"
}

namespace {

template <class T>
__global__ void compare(uint8_t *y, oj_operand<T> first, oj_operand<T> second, unsigned true_where,
                        bool infinite, oj_device_nest nest) {
    OJ_GRID_LOOP(i, nest.count) {
        oj_spot<2> spot(nest, i);
        oj_terms<T> p = first.load(spot.at[0], spot.lanes), q = second.load(spot.at[1], spot.lanes);
        oj_terms<uint8_t, oj_sweep_pack<T>> holds;
#pragma unroll
        for (int k = 0; k < oj_sweep_pack<T>; k++) {
            auto a = p.at[k], b = q.at[k];
            unsigned stand = a < b ? OJ_LESS : a > b ? OJ_GREATER : a == b ? OJ_EQUAL : OJ_UNORDERED;
            holds.at[k] = infinite ? fabs(a) == INFINITY : (stand & true_where) != 0;
        }
        oj_store_some<oj_sweep_pack<T>>(y + spot.first, spot.lanes, holds);
    }
}

template <class T>
__global__ void choose(T *y, oj_operand<uint8_t> condition, oj_operand<T> first, oj_operand<T> second,
                       oj_device_nest nest) {
    OJ_GRID_LOOP(i, nest.count) {
        oj_spot<3> spot(nest, i);
        oj_terms<uint8_t, oj_sweep_pack<T>> holds =
            condition.load<oj_sweep_pack<T>>(spot.at[OJ_WHERE_CONDITION], spot.lanes);
        oj_terms<T> a = {}, b = {};
        if (first.data) a = first.load(spot.at[OJ_WHERE_A], spot.lanes);
        if (second.data) b = second.load(spot.at[OJ_WHERE_B], spot.lanes);
#pragma unroll
        for (int k = 0; k < oj_sweep_pack<T>; k++) a.at[k] = holds.at[k] ? a.at[k] : b.at[k];
        oj_store_some<oj_sweep_pack<T>>(y + spot.first, spot.lanes, a);
    }
}

template <class T> oj_status run(const oj_args *args, const oj_elementwise &job) {
    oj_device_nest nest(job.sweep.kept, oj_sweep_pack<T>);
    auto operand = [&](int k) { return oj_operand<T>(job.sweep, k, job.operands[k]); };
    if (job.kind != OJ_WHERE)
        return oj_launch(args->call, compare<T>, oj_grid_for(nest.count), (uint8_t *)job.y, operand(0),
                         operand(1), job.true_where, job.kind == OJ_ISINF, nest);
    oj_operand<uint8_t> condition(job.sweep, OJ_WHERE_CONDITION, job.operands[OJ_WHERE_CONDITION]);
    return oj_launch(args->call, choose<T>, oj_grid_for(nest.count), (T *)job.y, condition,
                     operand(OJ_WHERE_A), operand(OJ_WHERE_B), nest);
}

template <class T> oj_status forward(const oj_args *args) {
    return run<T>(args, oj_elementwise_of(args));
}

oj_status plan(const oj_args *args, oj_support *support) {
    oj_plan_chosen_upstream(
        args, support, [](const oj_sweep *sum) { return oj_sweep_workspace<oj_summation<double>>(*sum); });
    return OJ_OK;
}

template <class T> oj_status where_backward(const oj_args *args) {
    for (int i = OJ_WHERE_A; i <= OJ_WHERE_B; i++) {
        if (!(args->wanted & OJ_BIT(i)) || oj_count(&args->p->in[i]) == 0) continue;
        oj_elementwise job = oj_chosen_upstream(args, i);
        OJ_TRY(run<T>(args, job));
        if (job.y == args->grad[i]) continue;
        oj_sweep sum = oj_sum_to_input(args->p, i);
        oj_args rest = *args;
        rest.workspace = oj_after_chosen_upstream(args);
        OJ_TRY(oj_sweep_reduce(&rest, sum, oj_elements<T>{{sum, 0, job.y}},
                               oj_summation<T>{(T *)args->grad[i], 1}));
    }
    return OJ_OK;
}

constexpr oj_kernel kernel(const char *op) {
    return oj_with_integers({op, OJ_STORED_TYPES(forward), nullptr, nullptr, OJ_AS_STORED});
}

} // namespace

extern "C" const oj_kernel oj_cuda_logic[] = {
    OJ_EACH_LOGIC(kernel),
    oj_with_integers(
        {"where", OJ_STORED_TYPES(forward), OJ_STORED_TYPES(where_backward), plan, OJ_AS_STORED}),
    {},
};
