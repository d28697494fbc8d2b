/* interpolate, one row of the result at a time: first the source's rows are blended, which needs no
 * gather, and then the columns of that one row. Backward is the same with the weights transposed,
 * so it gathers too and needs no zeroing. */
#include "cpu/family.h"
#include "kernels/interpolate_weights.h"

enum { X = OJ_RESIZE_X };

/* Index i of the result reads count[i] indices of the source from first[i] on. Each array has room
 * for whole vectors. */
typedef struct table {
    int64_t size, source_size, stride;
    int32_t *first, *count;
    real *weights; /* [tap, stride] */
    int32_t longest;
} table;

typedef struct resizer {
    table depth, height, width;
    const real *source;
    real *result;
    void *scratch;
    size_t row_bytes;
} resizer;

/* No pixel of x is read more often: each step of y moves the band on by in_steps / out_steps. */
static int64_t most_readers(const oj_resized_axis *a) {
    double most = ceil((double)(oj_resize_most_sources(a) + 1) * a->out_steps / a->in_steps) + 1;
    return most < (double)a->out ? (int64_t)most : a->out;
}

static table carve_table(const oj_args *args, size_t *cursor, const oj_resized_axis *a) {
    bool forward = args->call->phase == OJ_FORWARD;
    table t = {.size = forward ? a->out : a->in, .source_size = forward ? a->in : a->out};
    int64_t taps = forward ? oj_resize_most_sources(a) : most_readers(a);
    t.stride = oj_ceil_div(t.size, V_LANES) * V_LANES;
    t.first = oj_carve(args->workspace, cursor, (size_t)t.stride * sizeof(int32_t));
    t.count = oj_carve(args->workspace, cursor, (size_t)t.stride * sizeof(int32_t));
    t.weights = oj_carve(args->workspace, cursor, (size_t)(taps * t.stride) * sizeof(real));
    return t;
}

static void fill_table(table *t, const oj_resized_axis *a, bool forward) {
    memset(t->first, 0, (size_t)t->stride * sizeof(int32_t));
    memset(t->count, 0, (size_t)t->stride * sizeof(int32_t));
    for (int64_t o = 0; o < a->out; o++) {
        oj_band sources = oj_resize_sources(a, o);
        double position = oj_resize_position(a, o), scale = 1 / oj_resize_weight_sum(a, position, sources);
        for (int64_t i = sources.first; i < sources.end; i++) {
            int64_t to = forward ? o : i;
            if (t->count[to] == 0) t->first[to] = (int32_t)(forward ? i : o);
            t->weights[t->count[to]++ * t->stride + to] = (real)(oj_resize_weight(a, position, i) * scale);
            if (t->count[to] > t->longest) t->longest = t->count[to];
        }
    }
}

static resizer carve(const oj_args *args, const oj_resize *r, size_t *cursor) {
    resizer z = {.depth = carve_table(args, cursor, &r->axes[0])};
    z.height = carve_table(args, cursor, &r->axes[1]);
    z.width = carve_table(args, cursor, &r->axes[2]);
    z.row_bytes = (size_t)(z.width.source_size + V_LANES) * sizeof(real);
    z.scratch = oj_carve(args->workspace, cursor, oj_scratch_bytes(z.row_bytes));
    return z;
}

/* The blend of the source's rows for row (d, h) of a plane: in `blend`, or else in the source. Null
 * where there are none. */
OJ_INLINE const real *blend_rows(const resizer *z, int64_t plane, int64_t d, int64_t h, real *blend) {
    const table *depth = &z->depth, *height = &z->height;
    int64_t width = z->width.source_size, layers = depth->count[d], rows = height->count[h];
    if (layers == 0 || rows == 0) return NULL;
    const real *corner =
        z->source +
        ((plane * depth->source_size + depth->first[d]) * height->source_size + height->first[h]) * width;
    if (layers * rows == 1 && depth->weights[d] * height->weights[h] == 1) return corner;
    for (int64_t i = 0; i < layers; i++)
        for (int64_t j = 0; j < rows; j++) {
            const real *row = corner + (i * height->source_size + j) * width;
            vreal weight =
                v_set(depth->weights[i * depth->stride + d] * height->weights[j * height->stride + h]);
            for (int64_t k = 0; k < width; k += V_LANES)
                v_store(blend + k,
                        v_fma(weight, v_load_part(row + k, width - k), i + j ? v_load(blend + k) : v_set(0)));
        }
    return blend;
}

OJ_INLINE void blend_columns(table t, const real *row, real *result) {
    for (int64_t i = 0; i < t.size; i += V_LANES) {
        vint first = vi_load(t.first + i), count = vi_load(t.count + i);
        vreal sum = {0};
        for (int32_t tap = 0; tap < t.longest; tap++) {
            vmask used = v_mask_from_int(count > tap);
            vreal weight = v_keep(used, v_load(t.weights + tap * t.stride + i));
            sum = v_fma(weight, v_gather(row + tap, first, used), sum);
        }
        v_store_part(result + i, sum, t.size - i);
    }
}

static void resize_rows(const resizer *z, int64_t begin, int64_t end) {
    real *blend = oj_scratch(z->scratch, z->row_bytes);
    int64_t h = begin % z->height.size, d = begin / z->height.size % z->depth.size;
    int64_t plane = begin / z->height.size / z->depth.size, width = z->width.size;
    const real *previous = NULL;
    for (real *result = z->result + begin * width; result < z->result + end * width; result += width) {
        const real *row = blend_rows(z, plane, d, h, blend);
        if (!row)
            memset(result, 0, (size_t)width * sizeof(real));
        else if (row == previous && row != blend)
            memcpy(result, result - width, (size_t)width * sizeof(real));
        else
            blend_columns(z->width, row, result);
        previous = row;
        if (++h < z->height.size) continue;
        h = 0;
        d = d + 1 < z->depth.size ? d + 1 : 0;
        plane += d == 0;
    }
}

static oj_status OJ_TYPED(interpolate)(const oj_args *args) {
    bool forward = args->call->phase == OJ_FORWARD;
    oj_resize r = oj_resize_of(args->p);
    if (!args->workspace) return oj_refuse(args->call, OJ_ERROR, "the workspace is missing");
    size_t cursor = 0;
    resizer z = carve(args, &r, &cursor);
    z.source = forward ? args->in[X] : args->grad_y;
    z.result = forward ? args->out[0] : args->grad[X];
    fill_table(&z.depth, &r.axes[0], forward);
    fill_table(&z.height, &r.axes[1], forward);
    fill_table(&z.width, &r.axes[2], forward);
    int64_t rows = r.planes * z.depth.size * z.height.size;
    int parts = oj_cpu_threads_for(oj_flops(args->p));
    OJ_PARALLEL_FOR(oj_flops(args->p))
    for (int part = 0; part < parts; part++) resize_rows(&z, rows * part / parts, rows * (part + 1) / parts);
    return OJ_OK;
}

static oj_status plan(const oj_args *args, oj_support *support) {
    oj_resize r = oj_resize_of(args->p);
    for (int axis = 0; axis < 3; axis++)
        if (oj_max(r.axes[axis].in, r.axes[axis].out) > INT32_MAX)
            return oj_refuse(args->call, OJ_DECLINED, "gathers with 32-bit indices, which an axis exceeds");
    if (r.planes > 0) carve(args, &r, &support->workspace_bytes);
    return OJ_OK;
}

OJ_CPU_KERNELS(interpolate) = {{"interpolate", OJ_TYPED(interpolate), OJ_TYPED(interpolate), plan}, {0}};
