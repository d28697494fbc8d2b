/* The movements are the staging copy (kernels/move.c). Left are the sum behind a repeat, the triangles, and a
 * cat in one launch. */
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

oj_status repeat_backward(const oj_args *args) {
    oj_sweep sweep;
    OJ_TRY(oj_repeat_sweep(args, &sweep));
    return oj_cuda_sum(args, sweep, args->grad_y, args->grad[OJ_MOVE_X]);
}

/* The inputs of a cat as columns of y, in packs. */
struct columns {
    const oj_widest *from[OJ_MAX_INPUTS];
    int64_t starts[OJ_MAX_INPUTS + 1];
    oj_divider width;
};

/* A thread has two packs under way. */
__global__ void join(oj_widest *y, int64_t count, const __grid_constant__ columns c) {
    const int64_t first = (int64_t)blockIdx.x * 2 * blockDim.x + threadIdx.x;
    oj_widest values[2];
    OJ_UNROLLED (k, 2) {
        int64_t row = min(first + k * blockDim.x, count - 1), column = c.width.peel(row);
        int input = 0;
        OJ_UNROLLED (i, OJ_MAX_INPUTS - 1) input += column >= c.starts[i + 1];
        values[k] = c.from[input][row * (c.starts[input + 1] - c.starts[input]) + column - c.starts[input]];
    }
    OJ_UNROLLED (k, 2)
        if (first + k * blockDim.x < count) y[first + k * blockDim.x] = values[k];
}

oj_status cat(const oj_args *args) {
    const oj_problem *p = args->p;
    const int axis = oj_slice_of(p, 0).axis;
    const int64_t element = oj_dtypes[args->dtype].bytes,
                  count = oj_count(p->out) * element / sizeof(oj_widest);
    uintptr_t low_bits = (uintptr_t)args->out[0];
    columns c = {};
    for (int i = 0; i < OJ_MAX_INPUTS; i++) {
        const bool has_part = i < p->op->input_count && oj_count(&p->in[i]) > 0;
        const int64_t bytes = has_part ? oj_span(&p->in[i], axis, p->in[i].rank) * element : 0;
        c.from[i] = has_part ? (const oj_widest *)args->in[i] : nullptr;
        c.starts[i + 1] = c.starts[i] + bytes / sizeof(oj_widest);
        low_bits |= (uintptr_t)c.from[i] | bytes;
    }
    if (low_bits % sizeof(oj_widest)) return oj_move_forward(args);
    c.width = oj_divider(c.starts[OJ_MAX_INPUTS]);
    return oj_launch(args->call, join, {(unsigned)oj_ceil_div(count, 2 * 256), 256},
                     (oj_widest *)args->out[0], count, c);
}

/* A thread takes a pack of a row, and reads it only if some of it is kept. */
template <class Unit>
__global__ void keep_band(Unit *to, const Unit *from, int64_t count, oj_triangle t, oj_divider rows,
                          oj_divider packs_in_row) {
    constexpr int N = oj_lanes<Unit>;
    OJ_GRID_LOOP(i, count) {
        int64_t row = i, column = packs_in_row.peel(row) * N, first = row * t.columns + column;
        oj_band band = oj_band_of(&t, rows.peel(row));
        auto within = [&](int64_t edge) { return (int)min(max(edge - column, INT64_C(0)), (int64_t)N); };
        int begin = within(band.begin), end = within(band.end);
        oj_pack<Unit, N> values = {};
        if (begin < end) values = oj_load_some<N>(from + first, t.columns - column);
        OJ_UNROLLED (k, N)
            if (k < begin || k >= end) values.at[k] = 0;
        oj_store_some<N>(to + first, t.columns - column, values);
    }
}

template <class Unit> oj_status triangle_of(const oj_args *args) {
    bool forward = args->call->phase == OJ_FORWARD;
    oj_triangle t = oj_triangle_of(args->p);
    int64_t packs_in_row = oj_ceil_div(t.columns, oj_lanes<Unit>),
            count = oj_count(&args->p->out[0]) / t.columns * packs_in_row;
    return oj_launch(args->call, keep_band<Unit>, oj_grid_for(count),
                     (Unit *)(forward ? args->out[0] : args->grad[OJ_MOVE_X]),
                     (const Unit *)(forward ? args->in[OJ_MOVE_X] : args->grad_y), count, t,
                     oj_divider(t.rows), oj_divider(packs_in_row));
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
    {"cat", cat, backward, oj_move_plan, OJ_AS_STORED},
    copies("flip"),
    copies("roll"),
    {"expand", oj_move_forward, repeat_backward, repeat_plan, OJ_AS_STORED},
    {"repeat", oj_move_forward, repeat_backward, repeat_plan, OJ_AS_STORED},
    {"tril", triangle, triangle, nullptr, OJ_AS_STORED},
    {"triu", triangle, triangle, nullptr, OJ_AS_STORED},
    {},
};
