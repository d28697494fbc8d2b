/* Comparisons of floating values, and the choice between them, a pack for each thread. elementwise.cu has
 * the integers. */
#include "cuda/elementwise.cuh"
#include "cuda/flat.cuh"
#include "cuda/sweep.cuh"

extern "C" {
#include "kernels/elementwise.h"
}

namespace {

template <class R, int N>
OJ_DEVICE oj_pack<uint8_t, N> compared(int kind, const oj_pack<R, N> &p, const oj_pack<R, N> &q) {
    auto each = [&](auto holds) {
        oj_pack<uint32_t, N / 4> words = {};
        OJ_UNROLLED (k, N)
            if (holds(p.at[k], q.at[k])) words.at[k / 4] |= 1 << k % 4 * 8;
        oj_pack<uint8_t, N> bytes;
        memcpy(&bytes, &words, N);
        return bytes;
    };
    switch (kind) {
    case OJ_EQ: return each([](R a, R b) { return a == b; });
    case OJ_LT: return each([](R a, R b) { return a < b; });
    case OJ_LE: return each([](R a, R b) { return a <= b; });
    case OJ_GT: return each([](R a, R b) { return a > b; });
    case OJ_GE: return each([](R a, R b) { return a >= b; });
    case OJ_ISINF: return each([](R a, R) { return fabs(a) == INFINITY; });
    default: return each([](R a, R b) { return a != b; }); /* isnan has x for both */
    }
}

template <class T>
__global__ void compare(uint8_t *y, oj_operand<T> first, oj_operand<T> second, int kind,
                        oj_device_nest nest) {
    OJ_GRID_LOOP(i, nest.count) {
        oj_spot<2> spot(nest, i);
        oj_terms<T> p = first.load(spot.at[0], spot.lanes), q = second.load(spot.at[1], spot.lanes);
        oj_store_some<oj_sweep_pack<T>>(y + spot.first, spot.lanes, compared(kind, p, q));
    }
}

template <class T>
__global__ void compare_flat(void *y, const void *a, const void *b, int kind, oj_flat<> flat) {
    flat.reach<T>([&](auto at) {
        at.template store<uint8_t>(y, compared(kind, at.template load<T>(a), at.template load<T>(b)));
    });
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

/* An absent operand is 0. It reads the other one again, so that no load waits behind a branch. */
template <class T>
__global__ void choose_flat(void *y, const void *condition, const void *first, const void *second,
                            oj_flat<> flat) {
    flat.reach<T>([&](auto at) {
        auto holds = at.template load<uint8_t>(condition);
        auto a = at.template load<T>(first ? first : second),
             b = at.template load<T>(second ? second : first);
        OJ_UNROLLED (k, OJ_FLAT_HELD) a.at[k] = holds.at[k] ? (first ? a.at[k] : 0) : (second ? b.at[k] : 0);
        at.template store<T>(y, a);
    });
}

template <class T> oj_status run(const oj_args *args, const oj_elementwise &job) {
    const void *const *from = job.operands;
    oj_flat<> flat(job.sweep.kept.count, job.y, from[0], from[1], from[2]);
    oj_device_nest nest(job.sweep.kept, oj_sweep_pack<T>);
    auto operand = [&](int k) { return oj_operand<T>(job.sweep, k, from[k]); };
    if (job.kind != OJ_WHERE) {
        if (oj_is_flat(job.sweep, from, 2))
            return oj_launch(args->call, compare_flat<T>, flat.grid(), job.y, from[0], from[1], job.kind,
                             flat);
        return oj_launch(args->call, compare<T>, oj_grid_for(nest.count), (uint8_t *)job.y, operand(0),
                         operand(1), job.kind, nest);
    }
    if (oj_is_flat(job.sweep, from, 3))
        return oj_launch(args->call, choose_flat<T>, flat.grid(), job.y, from[OJ_WHERE_CONDITION],
                         from[OJ_WHERE_A], from[OJ_WHERE_B], flat);
    oj_operand<uint8_t> condition(job.sweep, OJ_WHERE_CONDITION, from[OJ_WHERE_CONDITION]);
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
        OJ_TRY(oj_cuda_sum(&rest, sum, job.y, args->grad[i]));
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
