/* affine_grid on rows as they lie in memory, with a point's two or three coordinates interleaved.
 * The pattern of lanes repeats after `axes` vectors, which hold V_LANES points. */
#include "ops/affine_grid.h"
#include "cpu/family.h"

enum { THETA = OJ_AFFINE_THETA, TASK_POINTS = 8192, MATRIX = 12 };

/* Whole rows of one batch item. Their number is fixed by the shape, since backward sums over them. */
typedef struct tasks {
    int64_t rows, rows_each, per_item;
} tasks;

static tasks tasks_of(const oj_affine *a) {
    int64_t rows = a->points ? a->size[1] * a->size[2] : 0,
            each = oj_ceil_div(TASK_POINTS, oj_max(a->size[0], 1));
    return (tasks){rows, each, oj_ceil_div(rows, each)};
}

/* Pixel i has the coordinate (i - centre) * step. */
typedef struct ruler {
    real centre, step;
} ruler;

static ruler ruler_of(const oj_affine *a, int axis) {
    double n = (double)a->size[axis];
    return (ruler){(real)((n - 1) / 2), n > 1 ? (real)(2 / (a->align_corners ? n - 1 : n)) : 0};
}

static real coordinate(ruler r, int64_t i) {
    return ((real)i - r.centre) * r.step;
}

/* The first coordinate in vector number `v` of the V_LANES points from `column` on. */
OJ_INLINE vreal coordinates(ruler r, int64_t column, int v, int axes) {
    vreal ahead = v_from_int((vi_iota() + v * (int32_t)V_LANES) / axes);
    return (ahead + ((real)column - r.centre)) * r.step;
}

OJ_INLINE void generate(const oj_affine *a, int axes, const real *theta, real *y, int64_t begin,
                        int64_t end) {
    ruler across = ruler_of(a, 0), down = ruler_of(a, 1), deep = ruler_of(a, 2);
    int64_t width = a->size[0];
    vreal factor[3][4];
    for (int v = 0; v < axes; v++)
        for (int k = 0; k <= axes; k++)
            factor[v][k] =
                v_gather(theta + k, (vi_iota() + v * (int32_t)V_LANES) % axes * (axes + 1), v_first(V_LANES));
    for (int64_t row = begin; row < end; row++) {
        real h = coordinate(down, row % a->size[1]), d = coordinate(deep, row / a->size[1]);
#pragma GCC unroll 3
        for (int v = 0; v < axes; v++) {
            vreal offset = v_fma(factor[v][1], v_set(h), factor[v][axes]);
            if (axes == 3) offset = v_fma(factor[v][2], v_set(d), offset);
            for (int64_t column = 0, at = v * V_LANES; at < width * axes;
                 column += V_LANES, at += axes * V_LANES)
                v_store_part(y + row * width * axes + at,
                             v_fma(factor[v][0], coordinates(across, column, v, axes), offset),
                             width * axes - at);
        }
    }
}

/* The share of some rows in the gradient of one matrix. */
OJ_INLINE void reduce(const oj_affine *a, int axes, const real *upstream, real *matrix, int64_t begin,
                      int64_t end) {
    ruler across = ruler_of(a, 0), down = ruler_of(a, 1), deep = ruler_of(a, 2);
    int64_t width = a->size[0];
    vreal sums[3][4] = {0};
    for (int64_t row = begin; row < end; row++) {
        real h = coordinate(down, row % a->size[1]), d = coordinate(deep, row / a->size[1]);
#pragma GCC unroll 3
        for (int v = 0; v < axes; v++) {
            vreal plain = {0}, weighted = {0};
            for (int64_t column = 0, at = v * V_LANES; at < width * axes;
                 column += V_LANES, at += axes * V_LANES) {
                vreal g = v_load_part(upstream + row * width * axes + at, width * axes - at);
                plain += g;
                weighted = v_fma(g, coordinates(across, column, v, axes), weighted);
            }
            sums[v][0] += weighted;
            sums[v][1] += plain * h;
            if (axes == 3) sums[v][2] += plain * d;
            sums[v][axes] += plain;
        }
    }
    memset(matrix, 0, MATRIX * sizeof(real));
    for (int v = 0; v < axes; v++)
        for (int k = 0; k <= axes; k++)
            V_EACH_LANE (lane) matrix[(v * V_LANES + lane) % axes * (axes + 1) + k] += sums[v][k][lane];
}

OJ_INLINE void run_task_as(const oj_args *args, const oj_affine *a, int axes, int64_t task) {
    tasks t = tasks_of(a);
    int64_t item = task / t.per_item, start = item * a->points * axes;
    int64_t begin = task % t.per_item * t.rows_each, end = oj_min(begin + t.rows_each, t.rows);
    if (args->call->phase == OJ_FORWARD)
        generate(a, axes, (const real *)args->in[THETA] + item * axes * (axes + 1),
                 (real *)args->out[0] + start, begin, end);
    else
        reduce(a, axes, (const real *)args->grad_y + start, (real *)args->workspace + task * MATRIX, begin,
               end);
}

static void run_task(const oj_args *args, const oj_affine *a, int64_t task) {
    if (a->axes == 2)
        run_task_as(args, a, 2, task);
    else
        run_task_as(args, a, 3, task);
}

static oj_status OJ_TYPED(affine_grid_rows)(const oj_args *args) {
    oj_affine a = oj_affine_of(args->p);
    int64_t count = a.batch * tasks_of(&a).per_item;
    OJ_PARALLEL_FOR(oj_count(&args->p->out[0]))
    for (int64_t task = 0; task < count; task++) run_task(args, &a, task);
    return OJ_OK;
}

static oj_status OJ_TYPED(affine_grid_backward)(const oj_args *args) {
    oj_affine a = oj_affine_of(args->p);
    int64_t shares = tasks_of(&a).per_item, entries = (int64_t)a.axes * (a.axes + 1);
    const real *partial = args->workspace;
    real *grad = args->grad[THETA];
    OJ_TYPED(affine_grid_rows)(args);
    for (int64_t i = 0; i < a.batch * entries; i++) {
        grad[i] = 0;
        for (int64_t share = 0; share < shares; share++)
            grad[i] += partial[(i / entries * shares + share) * MATRIX + i % entries];
    }
    return OJ_OK;
}

static oj_status plan(const oj_args *args, oj_support *support) {
    oj_affine a = oj_affine_of(args->p);
    if (args->call->phase == OJ_BACKWARD)
        support->workspace_bytes = (size_t)(a.batch * tasks_of(&a).per_item) * MATRIX * sizeof(real);
    return OJ_OK;
}

OJ_CPU_KERNELS(affine_grid) = {
    {"affine_grid", OJ_TYPED(affine_grid_rows), OJ_TYPED(affine_grid_backward), plan},
    {0},
};
