/* The movements are the staging copy (kernels/move.c). Left are the sum behind a repeat, and the triangles.
 */
#include "kernels/move.h"
#include "cpu/sweep.h"

static oj_status backward(const oj_args *args) {
    return oj_move_backward(args, oj_cpu_zero);
}

static oj_status repeat_plan(const oj_args *args, oj_support *support) {
    oj_sweep sweep;
    oj_status status = oj_repeat_sweep(args, &sweep);
    if (status == OJ_OK && args->call->phase == OJ_BACKWARD)
        support->workspace_bytes = oj_sweep_workspace(&sweep);
    return status;
}

static oj_status OJ_TYPED(repeat_backward)(const oj_args *args) {
    oj_sweep_job job = {.operands = {args->grad_y}, .cost = 1};
    oj_status status = oj_repeat_sweep(args, &job.sweep);
    if (status == OJ_OK) oj_run_sweep(&job, args->grad[OJ_MOVE_X], args->workspace);
    return status;
}

static oj_status triangle(const oj_args *args) {
    const bool forward = args->call->phase == OJ_FORWARD;
    const oj_triangle t = oj_triangle_of(args->p);
    const int64_t count = oj_count(&args->p->out[0]), bytes = (int64_t)oj_dtypes[args->dtype].bytes;
    const char *from = forward ? args->in[OJ_MOVE_X] : args->grad_y;
    char *to = forward ? args->out[0] : args->grad[OJ_MOVE_X];
    OJ_PARALLEL_FOR(2 * count)
    for (int64_t row = 0; row < count / t.columns; row++) {
        const oj_band band = oj_band_of(&t, row % t.rows);
        const int64_t start = row * t.columns * bytes, kept = start + band.begin * bytes;
        memset(to + start, 0, (size_t)(t.columns * bytes));
        memcpy(to + kept, from + kept, (size_t)((band.end - band.begin) * bytes));
    }
    return OJ_OK;
}

#define COPIES(op) \
    { op, oj_move_forward, backward, oj_move_plan, OJ_AS_STORED }

OJ_CPU_KERNELS(move) = {
    COPIES("reshape"),
    COPIES("stop_gradient"),
    COPIES("permute"),
    COPIES("slice"),
    COPIES("slice_scatter"),
    COPIES("cat"),
    COPIES("flip"),
    COPIES("roll"),
    {"expand", oj_move_forward, OJ_TYPED(repeat_backward), repeat_plan},
    {"repeat", oj_move_forward, OJ_TYPED(repeat_backward), repeat_plan},
    {"tril", triangle, triangle, .staging = OJ_AS_STORED},
    {"triu", triangle, triangle, .staging = OJ_AS_STORED},
    {0},
};
