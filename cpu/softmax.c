/* Each strip is read from memory once, and its further passes run in the cache. */
#include "ops/softmax.h"
#include "cpu/logits.h"
#include "cpu/stream.h"

/* Lines across a long stride go through tiles of this many elements, at least TILE_COLUMNS wide: their rows
 * would share a few sets of the cache where the stride is a power of two. */
enum { TILE_ELEMENTS = 4096, TILE_COLUMNS = 32, LONG_STRIDE = 256 };

/* Forward reads x and writes y. Backward reads y and its gradient, and writes that of x. */
typedef struct tensors {
    const real *read, *upstream;
    real *written;
    bool streams;
} tensors;

typedef void (*strip_fn)(oj_strip strip, const tensors *t);

static void OJ_TYPED(softmax)(oj_strip strip, const tensors *t) {
    const real *x = t->read;
    real *y = t->written;
    vreal scale = 1 / oj_strip_exponentials(strip, x, oj_strip_maximum(strip, x), y, y);
    OJ_EACH_STEP(strip, k, at, n, v_store_part(y + at, v_load_part(y + at, n) * scale, n));
}

static void OJ_TYPED(log_softmax)(oj_strip strip, const tensors *t) {
    const real *x = t->read;
    real *y = t->written;
    vreal maximum = oj_strip_maximum(strip, x);
    vreal logarithm = v_log(oj_strip_exponentials(strip, x, maximum, NULL, y));
    OJ_EACH_STEP(strip, k, at, n, v_store_part(y + at, v_load_part(x + at, n) - maximum - logarithm, n));
}

OJ_INLINE vreal gradient(oj_strip strip, const real *y, const real *g, int64_t n, vreal sum,
                         bool logarithmic) {
    oj_fetch_next(strip, y);
    oj_fetch_next(strip, g);
    if (logarithmic) return v_fma(v_exp(v_load_part(y, n)), -sum, v_load_part(g, n));
    return v_load_part(y, n) * (v_load_part(g, n) - sum);
}

OJ_INLINE void strip_gradient(oj_strip strip, const tensors *t, bool logarithmic) {
    const real *y = t->read, *g = t->upstream;
    real *grad = t->written;
    vreal sum = {0};
    OJ_EACH_STEP(strip, k, at, n,
                 sum = v_fma(v_load_part(g + at, n), logarithmic ? v_set(1) : v_load_part(y + at, n), sum));
    sum = oj_strip_total(strip, sum);
    if (t->streams) {
        V_WRITE(grad + strip.start, strip.length, true, i, n,
                gradient(strip, y + strip.start + i, g + strip.start + i, n, sum, logarithmic));
        v_finish_streams();
        return;
    }
    OJ_EACH_STEP(strip, k, at, n, {
        oj_fetch_next(strip, grad + at);
        v_store_part(grad + at, gradient(strip, y + at, g + at, n, sum, logarithmic), n);
    });
}

static void OJ_TYPED(softmax_backward)(oj_strip strip, const tensors *t) {
    strip_gradient(strip, t, false);
}

static void OJ_TYPED(log_softmax_backward)(oj_strip strip, const tensors *t) {
    strip_gradient(strip, t, true);
}

static void read_tile(real *to, const real *from, int64_t stride, const oj_lines *tile) {
    for (int64_t k = 0; k < tile->length; k++, from += stride, to += tile->inner)
        V_EACH_VECTOR(i, n, tile->inner, {
            __builtin_prefetch(from + stride + i); /* the hardware's prefetcher does not follow short rows */
            v_store_part(to + i, v_load_part(from + i, n), n);
        });
}

static void run_tile(const tensors *t, int64_t start, int64_t stride, const oj_lines *tile, strip_fn run) {
    _Alignas(64) real read[TILE_ELEMENTS], upstream[TILE_ELEMENTS], written[TILE_ELEMENTS];
    read_tile(read, t->read + start, stride, tile);
    if (t->upstream) read_tile(upstream, t->upstream + start, stride, tile);
    for (int64_t strip = 0; strip < oj_strip_count(tile); strip++)
        run(oj_strip_at(tile, strip), &(tensors){read, upstream, written});
    for (int64_t k = 0; k < tile->length; k++)
        V_WRITE(t->written + start + k * stride, tile->inner, t->streams, i, n,
                v_load_part(written + k * tile->inner + i, n));
    if (t->streams) v_finish_streams();
}

static oj_status each_strip(const oj_args *args, bool backward, strip_fn run) {
    oj_lines lines = oj_softmax_lines(args->p);
    int64_t count = oj_count(&args->p->out[0]);
    tensors t = {args->in[OJ_SOFTMAX_X], NULL, args->out[0]};
    if (backward)
        t = (tensors){args->out[0], args->grad_y, args->grad[OJ_SOFTMAX_X],
                      lines.inner == 1 && oj_streams_runs(count, lines.length)};
    int64_t width = TILE_ELEMENTS / oj_max(lines.length, 1) / TILE_COLUMNS * TILE_COLUMNS;
    if (width == 0 || lines.inner < LONG_STRIDE) {
        int64_t strips = oj_strip_count(&lines);
        OJ_PARALLEL_FOR(4 * count)
        for (int64_t strip = 0; strip < strips; strip++) run(oj_strip_at(&lines, strip), &t);
        return OJ_OK;
    }
    int64_t abreast = oj_ceil_div(lines.inner, width);
    t.streams = oj_should_stream((size_t)count * sizeof(real));
    OJ_PARALLEL_FOR(4 * count)
    for (int64_t i = 0; i < lines.outer * abreast; i++) {
        int64_t column = i % abreast * width;
        oj_lines tile = {.outer = 1, .length = lines.length, .inner = oj_min(width, lines.inner - column)};
        run_tile(&t, i / abreast * lines.length * lines.inner + column, lines.inner, &tile, run);
    }
    return OJ_OK;
}

static oj_status OJ_TYPED(forward)(const oj_args *args) {
    return each_strip(args, false,
                      args->p->op->tag == OJ_SOFTMAX ? OJ_TYPED(softmax) : OJ_TYPED(log_softmax));
}

static oj_status OJ_TYPED(backward)(const oj_args *args) {
    bool plain = args->p->op->tag == OJ_SOFTMAX;
    return each_strip(args, true, plain ? OJ_TYPED(softmax_backward) : OJ_TYPED(log_softmax_backward));
}

OJ_CPU_KERNELS(softmax) = {
    {"softmax", OJ_TYPED(forward), OJ_TYPED(backward)},
    {"log_softmax", OJ_TYPED(forward), OJ_TYPED(backward)},
    {0},
};
