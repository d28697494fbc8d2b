/* The movements are the staging copy (kernels/move.c). Left are the sum behind a repeat, and the triangles.
 */
#include "cuda/sweep.cuh"

extern "C" {
#include "kernels/move.h"
}

namespace {

oj_status backward(const oj_args *args) {
    return oj_move_backward(args, oj_cuda_zero);
}

oj_status repeat_plan(const oj_args *args, oj_support *support) {
    oj_sweep sweep;
    OJ_TRY(oj_repeat_sweep(args, &sweep));
    if (args->call->phase == OJ_BACKWARD)
        support->workspace_bytes = oj_sweep_workspace<oj_summation<double>>(sweep);
    return OJ_OK;
}

template <class T> oj_status repeat_backward(const oj_args *args) {
    oj_sweep sweep;
    OJ_TRY(oj_repeat_sweep(args, &sweep));
    return oj_sweep_sum<T>(args, sweep, oj_elements<T>{{sweep, 0, args->grad_y}}, args->grad[OJ_MOVE_X]);
}

template <class Unit>
__global__ void keep_band(Unit *to, const Unit *from, int64_t count, oj_triangle t, oj_divider rows,
                          oj_divider columns) {
    OJ_GRID_LOOP(i, count) {
        int64_t rest = i, column = columns.peel(rest);
        oj_band band = oj_band_of(&t, rows.peel(rest));
        to[i] = column >= band.begin && column < band.end ? from[i] : Unit(0);
    }
}

template <class Unit> oj_status triangle_of(const oj_args *args) {
    bool forward = args->call->phase == OJ_FORWARD;
    oj_triangle t = oj_triangle_of(args->p);
    int64_t count = oj_count(&args->p->out[0]);
    return oj_launch(args->call, keep_band<Unit>, oj_grid_for(count),
                     (Unit *)(forward ? args->out[0] : args->grad[OJ_MOVE_X]),
                     (const Unit *)(forward ? args->in[OJ_MOVE_X] : args->grad_y), count, t,
                     oj_divider(t.rows), oj_divider(t.columns));
}

oj_status triangle(const oj_args *args) {
    switch (oj_dtypes[args->dtype].bytes) {
    case 1: return triangle_of<uint8_t>(args);
    case 2: return triangle_of<uint16_t>(args);
    case 4: return triangle_of<uint32_t>(args);
    default: return triangle_of<uint64_t>(args);
    }
}

constexpr oj_kernel copies(const char *op) {
    return {op, oj_move_forward, backward, oj_move_plan, OJ_AS_STORED};
}

} // namespace

extern "C" const oj_kernel oj_cuda_move[] = {
    copies("reshape"),
    copies("stop_gradient"),
    copies("permute"),
    copies("slice"),
    copies("slice_scatter"),
    copies("cat"),
    copies("flip"),
    copies("roll"),
    {"expand", oj_move_forward, OJ_WIDENED_TYPES(repeat_backward), repeat_plan},
    {"repeat", oj_move_forward, OJ_WIDENED_TYPES(repeat_backward), repeat_plan},
    {"tril", triangle, triangle, nullptr, OJ_AS_STORED},
    {"triu", triangle, triangle, nullptr, OJ_AS_STORED},
    {},
};
