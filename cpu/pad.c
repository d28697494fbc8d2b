/* pad, one row at a time: the part that lies inside x moves as vectors, the ends element by element.
 * Backward gathers, so it needs no pass that zeroes the gradient. Short rows are mostly ends, so
 * small slices of the leading axis go through one table of offsets instead. */
#include "cpu/family.h"
#include "kernels/pad_indices.h"

enum { X = OJ_PAD_X, SHORT_ROW = 24, MOST_TILE = 1024, LEAST_TILE = 256, MOST_COPIES = 9 };

OJ_INLINE void fill(real *to, real value, int64_t count) {
    for (int64_t i = 0; i < count; i += V_LANES) v_store_part(to + i, v_set(value), count - i);
}

OJ_INLINE void pad_end(const oj_padding *g, const real *from, real *to, int64_t begin, int64_t end) {
    if (g->mode == OJ_PAD_CONSTANT)
        fill(to + begin, (real)g->value, end - begin);
    else
        for (int64_t o = begin; o < end; o++) to[o] = from[oj_pad_source(&g->axes[0], g->mode, o)];
}

/* Row number `place` of y, by its position on each axis. */
OJ_INLINE void pad_row(const oj_padding *g, const int64_t *place, const real *x, real *to) {
    const oj_padded_axis *a = &g->axes[0];
    int64_t row = 0, begin = oj_max(a->before, 0), kept = oj_pad_kept(a);
    for (int axis = g->rank - 1; axis > 0; axis--) {
        int64_t i = oj_pad_source(&g->axes[axis], g->mode, place[axis]);
        if (i < 0) {
            fill(to, (real)g->value, a->out);
            return;
        }
        row = row * g->axes[axis].in + i;
    }
    const real *from = x + row * a->in;
    pad_end(g, from, to, 0, begin);
    for (int64_t i = 0; i < kept; i += V_LANES)
        v_store_part(to + begin + i, v_load_part(from + begin - a->before + i, kept - i), kept - i);
    pad_end(g, from, to, begin + kept, a->out);
}

/* Adds one row of the upstream gradient to a row of x's, or starts that with it. */
OJ_INLINE void fold_row(const oj_padding *g, const real *from, real *to, bool starts) {
    const oj_padded_axis *a = &g->axes[0];
    int64_t begin = oj_max(a->before, 0), kept = oj_pad_kept(a), cut = begin - a->before;
    if (starts) {
        fill(to, 0, cut);
        fill(to + cut + kept, 0, a->in - cut - kept);
    }
    for (int64_t i = 0; i < kept; i += V_LANES) {
        vreal v = v_load_part(from + begin + i, kept - i);
        v_store_part(to + cut + i, starts ? v : v + v_load_part(to + cut + i, kept - i), kept - i);
    }
    if (g->mode == OJ_PAD_CONSTANT) return;
    for (int64_t o = 0; o < begin; o++) to[oj_pad_source(a, g->mode, o)] += from[o];
    for (int64_t o = begin + kept; o < a->out; o++) to[oj_pad_source(a, g->mode, o)] += from[o];
}

/* Folds in every copy of the row at `place`, given the copy's position `outer` on the axes beyond
 * `axis`. Returns whether the row is still to be started. */
static bool fold_copies(const oj_padding *g, const int64_t *place, int axis, int64_t outer,
                        const real *upstream, real *to, bool starts) {
    if (axis == 0) {
        fold_row(g, upstream + outer * g->axes[0].out, to, starts);
        return false;
    }
    oj_pad_copies copies = oj_pad_copies_of(&g->axes[axis], g->mode, place[axis]);
    for (int64_t k = 0; k < oj_pad_copy_count(copies); k++)
        starts = fold_copies(g, place, axis - 1, outer * g->axes[axis].out + oj_pad_copy(copies, k), upstream,
                             to, starts);
    return starts;
}

static void run_rows(const oj_args *args, oj_padding g, int64_t begin, int64_t end) {
    bool forward = args->call->phase == OJ_FORWARD;
    int64_t size[OJ_MAX_RANK] = {0}, place[OJ_MAX_RANK] = {0};
    for (int axis = 0; axis < g.rank; axis++) size[axis] = forward ? g.axes[axis].out : g.axes[axis].in;
    for (int64_t axis = 1, rest = begin; axis < g.rank; rest /= size[axis++]) place[axis] = rest % size[axis];
    for (int64_t row = begin; row < end; row++) {
        real *to = (real *)(forward ? args->out[0] : args->grad[X]) + row * size[0];
        if (forward)
            pad_row(&g, place, args->in[X], to);
        else if (fold_copies(&g, place, g.rank - 1, 0, args->grad_y, to, true))
            fill(to, 0, size[0]);
        for (int axis = 1; axis < g.rank && ++place[axis] == size[axis]; axis++) place[axis] = 0;
    }
}

/* The element of x that element `o` of y copies. Negative for the constant. */
static int64_t source_of(const oj_padding *g, int64_t o) {
    int64_t i = 0, stride = 1;
    for (int axis = 0; axis < g->rank && i >= 0; o /= g->axes[axis++].out) {
        int64_t source = oj_pad_source(&g->axes[axis], g->mode, o % g->axes[axis].out);
        i = source < 0 ? -1 : i + source * stride;
        stride *= g->axes[axis].in;
    }
    return i;
}

/* A few slices: element i of their result is the sum of the source's at offsets[..count[i]][i]. */
typedef struct tile {
    int64_t source_size, result_size;
    int32_t most, count[MOST_TILE], offsets[MOST_COPIES][MOST_TILE];
} tile;

/* False where tiles do not suit the call. */
static bool make_tile(const oj_problem *p, oj_padding g, bool forward, tile *t) {
    oj_padded_axis *leading = &g.axes[g.rank - 1];
    if (g.axes[0].out > SHORT_ROW || leading->before != 0 || leading->after != 0 || leading->in == 0)
        return false;
    int64_t in = oj_count(&p->in[X]) / leading->in, out = oj_count(&p->out[0]) / leading->in;
    if (in <= 0 || out <= 0 || oj_max(in, out) > MOST_TILE || (!forward && p->op->fan_in(p) > MOST_COPIES))
        return false;
    int64_t slices = oj_min(leading->in, oj_ceil_div(LEAST_TILE, oj_max(in, out)));
    t->source_size = slices * (forward ? in : out);
    t->result_size = slices * (forward ? out : in);
    t->most = 0;
    memset(t->count, 0, sizeof t->count);
    for (int64_t o = 0; o < slices * out; o++) {
        int64_t i = source_of(&g, o);
        if (i < 0) continue;
        int64_t to = forward ? o : i;
        t->offsets[t->count[to]++][to] = (int32_t)(forward ? i : o);
        if (t->count[to] > t->most) t->most = t->count[to];
    }
    return true;
}

static void run_tile(const tile *t, const real *source, real *result, int64_t size, real otherwise) {
    for (int64_t i = 0; i < size; i += V_LANES) {
        vint count = vi_select(v_first(size - i), vi_load(t->count + i), vi_set(0));
        vreal sum = v_select(v_mask_from_int(count > 0), v_set(-(real)0), v_set(otherwise));
        for (int32_t k = 0; k < t->most; k++)
            sum += v_gather(source, vi_load(t->offsets[k] + i), v_mask_from_int(count > k));
        v_store_part(result + i, sum, size - i);
    }
}

static void run_tiles(const oj_args *args, const tile *t, bool forward, real value) {
    const real *source = forward ? args->in[X] : args->grad_y;
    real *result = forward ? args->out[0] : args->grad[X];
    int64_t total = oj_count(forward ? &args->p->out[0] : &args->p->in[X]),
            tiles = oj_ceil_div(total, t->result_size);
    OJ_PARALLEL_FOR(oj_flops(args->p))
    for (int64_t k = 0; k < tiles; k++)
        run_tile(t, source + k * t->source_size, result + k * t->result_size,
                 oj_min(t->result_size, total - k * t->result_size), forward ? value : 0);
}

static oj_status OJ_TYPED(pad)(const oj_args *args) {
    const oj_problem *p = args->p;
    oj_padding g = oj_padding_of(p);
    bool forward = args->call->phase == OJ_FORWARD;
    tile t;
    if (make_tile(p, g, forward, &t)) {
        run_tiles(args, &t, forward, (real)g.value);
        return OJ_OK;
    }
    int64_t rows = forward ? oj_count(&p->out[0]) / g.axes[0].out : oj_count(&p->in[X]) / g.axes[0].in;
    int parts = oj_cpu_threads_for(oj_flops(p));
    OJ_PARALLEL_FOR(oj_flops(p))
    for (int part = 0; part < parts; part++)
        run_rows(args, g, rows * part / parts, rows * (part + 1) / parts);
    return OJ_OK;
}

static oj_status pad_integers(const oj_args *args) {
    const oj_padding g = oj_padding_of(args->p);
    const int64_t *x = args->in[X], count = oj_count(&args->p->out[0]);
    int64_t *y = args->out[0];
    OJ_PARALLEL_FOR(8 * count)
    for (int64_t o = 0; o < count; o++) {
        int64_t i = source_of(&g, o);
        y[o] = i < 0 ? (int64_t)g.value : x[i];
    }
    return OJ_OK;
}

OJ_CPU_KERNELS(pad) = {{"pad", OJ_TYPED(pad), OJ_TYPED(pad), .integers = pad_integers}, {0}};
