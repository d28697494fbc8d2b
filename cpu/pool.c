/* Pooling is separable. A row of y is made in two steps: the window's rows of x, in all layers, are reduced
 * to one, with whole vectors, and that row is then reduced across, with a lane for each window. The gradient
 * of a mean takes the same two steps the other way. */
#include "ops/pool.h"
#include "cpu/family.h"

#include <assert.h>

enum { BAND = 32 }; /* rows of a gradient in one task */

/* For each position on one side of an axis, the run on the other side that it reads. */
typedef struct runs {
    int32_t *first, *count; /* with a vector of zeros after the end */
    int32_t step;
} runs;

typedef struct axis {
    int64_t size, windows;
    runs held;   /* by window: its elements */
    runs holder; /* by element: its windows */
    real *terms; /* by window: what its mean divides by */
} axis;

typedef struct job {
    oj_pooling pool;
    axis layers, rows, columns;
    char *scratch;
    size_t row_bytes, bytes; /* a thread's scratch is two rows */
} job;

static int32_t *carve_ints(void *workspace, size_t *cursor, int64_t count) {
    return oj_carve(workspace, cursor, (size_t)(count + V_LANES) * sizeof(int32_t));
}

static axis carve_axis(const oj_pooling_axis *a, void *workspace, size_t *cursor) {
    axis carved = {a->size, a->windows, .held.step = (int32_t)a->dilation, .holder.step = 1};
    carved.held.first = carve_ints(workspace, cursor, a->windows);
    carved.held.count = carve_ints(workspace, cursor, a->windows);
    carved.holder.first = carve_ints(workspace, cursor, a->size);
    carved.holder.count = carve_ints(workspace, cursor, a->size);
    carved.terms = oj_carve(workspace, cursor, (size_t)a->windows * sizeof(real));
    return carved;
}

static job carve_job(const oj_problem *p, void *workspace) {
    job j = {.pool = oj_pooling_flattened(p)};
    j.layers = carve_axis(&j.pool.layers, workspace, &j.bytes);
    j.rows = carve_axis(&j.pool.rows, workspace, &j.bytes);
    j.columns = carve_axis(&j.pool.columns, workspace, &j.bytes);
    j.row_bytes = (size_t)(oj_max(j.columns.size, j.columns.windows) / V_LANES + 1) * V_BYTES;
    j.scratch = oj_carve(workspace, &j.bytes, oj_scratch_bytes(2 * j.row_bytes));
    return j;
}

static void end_runs(const runs *r, int64_t count) {
    vi_store(r->first + count, vi_set(0));
    vi_store(r->count + count, vi_set(0));
}

static void find_windows(const axis *found, const oj_pooling *pool, const oj_pooling_axis *a) {
    for (int64_t i = 0; i < a->windows; i++) {
        int64_t start = i * a->stride - a->padding, stop = start + (a->kernel - 1) * a->dilation + 1;
        if (pool->adaptive) {
            start = i * a->size / a->windows;
            stop = oj_ceil_div((i + 1) * a->size, a->windows);
        }
        int64_t first = start < 0 ? (start % a->dilation + a->dilation) % a->dilation : start;
        int64_t count = oj_ceil_div(oj_min(stop, a->size) - first, a->dilation);
        found->held.first[i] = (int32_t)first;
        found->held.count[i] = (int32_t)count;
        found->terms[i] =
            (real)(pool->counts_padding ? oj_min(stop, a->size + a->padding_end) - start : count);
    }
    end_runs(&found->held, a->windows);
}

/* Without dilation, both ends of the windows only ever move on. */
static void find_holders(const axis *a) {
    int32_t ended = 0, begun = 0;
    for (int32_t i = 0; i < a->size; i++) {
        while (ended < a->windows && a->held.first[ended] + a->held.count[ended] <= i) ended++;
        while (begun < a->windows && a->held.first[begun] <= i) begun++;
        a->holder.first[i] = ended;
        a->holder.count[i] = begun - ended;
    }
    end_runs(&a->holder, a->size);
}

static job start_job(const oj_args *args) {
    assert(args->workspace);
    job j = carve_job(args->p, args->workspace);
    find_windows(&j.layers, &j.pool, &j.pool.layers);
    find_windows(&j.rows, &j.pool, &j.pool.rows);
    find_windows(&j.columns, &j.pool, &j.pool.columns);
    return j;
}

/* ---- Means ---- */

/* Runs that are longer than their number are read one by one, and others side by side. */
static bool reads_singly(const runs *r, int64_t count) {
    return r->step == 1 && r->count[count / 2] >= oj_min(2 * count, V_LANES);
}

OJ_INLINE real sum_of_run(const real *from, int64_t count) {
    vreal sum = v_set(0);
    V_EACH_VECTOR(i, n, count, sum += v_load_part(from + i, n));
    return v_sum(sum);
}

OJ_INLINE vreal sums_of_runs(const real *row, const runs *r, int64_t i) {
    vint at = vi_load(r->first + i), left = vi_load(r->count + i);
    vreal sum = v_set(0);
    for (vmask more; v_any(more = v_mask_from_int(left > 0)); at += 1, left -= 1)
        sum += v_gather(row, at, more);
    return sum;
}

static void add_across(real *to, int64_t count, const real *row, const runs *r) {
    if (reads_singly(r, count))
        for (int64_t i = 0; i < count; i++) to[i] = sum_of_run(row + r->first[i], r->count[i]);
    else
        V_EACH_VECTOR(i, n, count, v_store_part(to + i, sums_of_runs(row, r, i), n));
}

static void OJ_TYPED(mean_row)(const job *j, real *y, const real *plane, int64_t layer, int64_t row) {
    const int64_t width = j->columns.size, count = j->rows.held.count[row],
                  depth = j->layers.held.count[layer];
    const real *top = plane + (j->layers.held.first[layer] * j->rows.size + j->rows.held.first[row]) * width;
    real *sums = oj_scratch(j->scratch, 2 * j->row_bytes);
    if (depth * count > 1) {
        V_EACH_VECTOR(i, n, width, {
            vreal sum = v_load_part(top + i, n);
            for (int64_t d = 0; d < depth; d++)
                for (int64_t a = d == 0; a < count; a++)
                    sum += v_load_part(top + (d * j->rows.size + a) * width + i, n);
            v_store(sums + i, sum);
        });
    }
    add_across(y, j->columns.windows, depth * count > 1 ? sums : top, &j->columns.held);
    V_EACH_VECTOR(i, n, j->columns.windows, {
        vreal terms = v_load_or(j->columns.terms + i, n, 1) * (j->layers.terms[layer] * j->rows.terms[row]);
        v_store_part(y + i, v_load_part(y + i, n) / terms, n);
    });
}

static void OJ_TYPED(mean_gradient_row)(const job *j, real *grad_x, const real *plane, int64_t layer,
                                        int64_t row) {
    const int64_t front = j->layers.holder.first[layer], back = front + j->layers.holder.count[layer];
    const int64_t windows = j->columns.windows, first = j->rows.holder.first[row];
    const int64_t end = first + j->rows.holder.count[row];
    real *shares = oj_scratch(j->scratch, 2 * j->row_bytes);
    V_EACH_VECTOR(i, n, windows, {
        vreal sum = v_set(0), terms = v_load_or(j->columns.terms + i, n, 1);
        for (int64_t d = front; d < back; d++)
            for (int64_t a = first; a < end; a++)
                sum += v_load_part(plane + (d * j->rows.windows + a) * windows + i, n) /
                       (terms * (j->layers.terms[d] * j->rows.terms[a]));
        v_store(shares + i, sum);
    });
    add_across(grad_x, j->columns.size, shares, &j->columns.holder);
}

/* Neighbouring rows that lie in the same windows have the same gradient. */
static void mean_gradient_band(const job *j, real *grad_x, const real *grad_y, int64_t layer, int64_t top) {
    const int64_t width = j->columns.size;
    const runs *r = &j->rows.holder;
    for (int64_t row = top; row < oj_min(top + BAND, j->rows.size); row++) {
        real *to = grad_x + row * width;
        if (row > top && r->first[row] == r->first[row - 1] && r->count[row] == r->count[row - 1])
            memcpy(to, to - width, (size_t)width * sizeof(real));
        else
            OJ_TYPED(mean_gradient_row)(j, to, grad_y, layer, row);
    }
}

/* Whether a plane is one row, and that row one window without padding. */
static bool is_global(const oj_pooling *pool) {
    const oj_pooling_axis *w = &pool->columns;
    return oj_pooling_area(pool) == w->size && oj_pooling_windows(pool) == 1 && pool->layers.kernel == 1 &&
           pool->rows.kernel == 1 && w->padding == 0 && w->kernel == w->size;
}

static void OJ_TYPED(spread_over_planes)(const oj_pooling *pool, real *grad_x, const real *grad_y) {
    const int64_t area = pool->columns.size;
    OJ_PARALLEL_FOR(pool->planes * (area + 32))
    for (int64_t plane = 0; plane < pool->planes; plane++) {
        const vreal share = v_set(grad_y[plane] / (real)area);
        V_EACH_VECTOR(i, n, area, v_store_part(grad_x + plane * area + i, share, n));
    }
}

static oj_status OJ_TYPED(mean_backward)(const oj_args *args) {
    const job j = start_job(args);
    const int64_t bands = oj_ceil_div(j.rows.size, BAND);
    const real *grad_y = args->grad_y;
    real *grad_x = args->grad[OJ_POOL_X];
    if (is_global(&j.pool)) {
        OJ_TYPED(spread_over_planes)(&j.pool, grad_x, grad_y);
        return OJ_OK;
    }
    find_holders(&j.layers);
    find_holders(&j.rows);
    find_holders(&j.columns);
    OJ_PARALLEL_FOR(2 * oj_flops(args->p))
    for (int64_t i = 0; i < j.pool.planes * j.layers.size * bands; i++) {
        const int64_t layer = i / bands;
        mean_gradient_band(&j, grad_x + layer * j.rows.size * j.columns.size,
                           grad_y + layer / j.layers.size * oj_pooling_windows(&j.pool),
                           layer % j.layers.size, i % bands * BAND);
    }
    return OJ_OK;
}

/* ---- Maxima ---- */

/* The largest so far in each lane, and where it was. */
typedef struct maxima {
    vreal value;
    vint at;
} maxima;

OJ_INLINE void take(maxima *best, vreal value, vint at, vmask lanes) {
    vmask better = lanes & ((value > best->value) | v_is_nan(value));
    best->value = v_select(better, value, best->value);
    best->at = vi_select(better, at, best->at);
}

OJ_INLINE int32_t largest_in_run(const real *row, int32_t first, int32_t count) {
    maxima best = {v_set(row[first]), vi_set(first)};
    V_EACH_VECTOR(i, n, count,
                  take(&best, v_load_part(row + first + i, n), vi_iota() + (int32_t)(first + i), v_first(n)));
    return best.at[__builtin_ctz(v_mask_bits(v_is_nan(best.value) | (best.value == v_largest(best.value))))];
}

OJ_INLINE maxima largest_in_runs(const real *row, const runs *r, int64_t i) {
    vint at = vi_load(r->first + i), left = vi_load(r->count + i);
    maxima best = {v_set(-INFINITY), at};
    for (vmask more; v_any(more = v_mask_from_int(left > 0)); at += r->step, left -= 1)
        take(&best, v_gather(row, at, more), at, more);
    return best;
}

static void OJ_TYPED(max_row)(const job *j, real *y, int64_t *indices, const real *plane, int64_t layer,
                              int64_t row) {
    const int64_t width = j->columns.size, windows = j->columns.windows;
    /* Rows are counted through all layers. */
    const int32_t top = j->layers.held.first[layer] * (int32_t)j->rows.size + j->rows.held.first[row];
    const int64_t depth = j->layers.held.count[layer], count = j->rows.held.count[row];
    const runs *across = &j->columns.held;
    real *values = oj_scratch(j->scratch, 2 * j->row_bytes);
    int32_t *rows = (int32_t *)((char *)values + j->row_bytes);
    V_EACH_VECTOR(i, n, width, {
        maxima best = {v_load_part(plane + top * width + i, n), vi_set(top)};
        for (int64_t d = 0; d < depth; d++)
            for (int64_t k = d == 0; k < count; k++) {
                const int64_t a = top + d * j->layers.held.step * j->rows.size + k * j->rows.held.step;
                take(&best, v_load_part(plane + a * width + i, n), vi_set((int32_t)a), v_first(V_LANES));
            }
        v_store(values + i, best.value);
        vi_store(rows + i, best.at);
    });
    if (reads_singly(across, windows)) {
        for (int64_t i = 0; i < windows; i++) {
            int32_t column = largest_in_run(values, across->first[i], across->count[i]);
            y[i] = values[column];
            indices[i] = rows[column] * width + column;
        }
        return;
    }
    V_EACH_VECTOR(i, n, windows, {
        maxima best = largest_in_runs(values, across, i);
        v_store_part(y + i, best.value, n);
        for (int lane = 0; lane < n; lane++) indices[i + lane] = rows[best.at[lane]] * width + best.at[lane];
    });
}

static oj_status OJ_TYPED(max_backward)(const oj_args *args) {
    const oj_pooling pool = oj_pooling_of(args->p);
    const int64_t area = oj_pooling_area(&pool), windows = oj_pooling_windows(&pool);
    const int64_t *indices = args->out[OJ_POOL_INDICES];
    const real *grad_y = args->grad_y;
    OJ_PARALLEL_FOR(pool.planes * (area + 4 * windows))
    for (int64_t plane = 0; plane < pool.planes; plane++) {
        real *grad_x = (real *)args->grad[OJ_POOL_X] + plane * area;
        memset(grad_x, 0, (size_t)area * sizeof(real));
        for (int64_t i = plane * windows; i < (plane + 1) * windows; i++) grad_x[indices[i]] += grad_y[i];
    }
    return OJ_OK;
}

static oj_status OJ_TYPED(forward)(const oj_args *args) {
    const job j = start_job(args);
    const int64_t height = j.layers.windows * j.rows.windows, width = j.columns.windows;
    real *y = args->out[OJ_POOL_Y];
    int64_t *indices = args->out[OJ_POOL_INDICES];
    OJ_PARALLEL_FOR(2 * oj_flops(args->p))
    for (int64_t i = 0; i < j.pool.planes * height; i++) {
        const real *plane = (const real *)args->in[OJ_POOL_X] + i / height * oj_pooling_area(&j.pool);
        const int64_t layer = i % height / j.rows.windows, row = i % j.rows.windows;
        if (j.pool.takes_max)
            OJ_TYPED(max_row)(&j, y + i * width, indices + i * width, plane, layer, row);
        else
            OJ_TYPED(mean_row)(&j, y + i * width, plane, layer, row);
    }
    return OJ_OK;
}

static oj_status OJ_TYPED(mean_forward)(const oj_args *args) {
    const oj_pooling pool = oj_pooling_flattened(args->p);
    if (!is_global(&pool)) return OJ_TYPED(forward)(args);
    const int64_t area = pool.columns.size;
    const real *x = args->in[OJ_POOL_X];
    real *y = args->out[OJ_POOL_Y];
    OJ_PARALLEL_FOR(pool.planes * (area + 32))
    for (int64_t plane = 0; plane < pool.planes; plane++)
        y[plane] = sum_of_run(x + plane * area, area) / (real)area;
    return OJ_OK;
}

static oj_status plan(const oj_args *args, oj_support *support) {
    oj_pooling pool = oj_pooling_of(args->p);
    if (!oj_pooling_has_short_axes(&pool))
        return oj_refuse(args->call, OJ_DECLINED, "takes no size, window or stride beyond 2^29");
    support->workspace_bytes = carve_job(args->p, NULL).bytes;
    return OJ_OK;
}

OJ_CPU_KERNELS(pool) = {
    OJ_POOL_ROWS("max_pool", OJ_TYPED(forward), OJ_TYPED(max_backward), plan),
    OJ_POOL_ROWS("avg_pool", OJ_TYPED(mean_forward), OJ_TYPED(mean_backward), plan),
    OJ_POOL_ROWS("adaptive_avg_pool", OJ_TYPED(mean_forward), OJ_TYPED(mean_backward), plan),
    OJ_POOL_ROWS("adaptive_max_pool", OJ_TYPED(forward), OJ_TYPED(max_backward), plan),
    {0},
};
