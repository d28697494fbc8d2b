/* Each strip is read from memory once, and its further passes run in the cache. */
#include "ops/softmax.h"
#include "cpu/logits.h"
#include "cpu/stream.h"

typedef void (*strip_fn)(oj_strip strip, const oj_args *args);

static void OJ_TYPED(softmax)(oj_strip strip, const oj_args *args) {
    const real *x = args->in[OJ_SOFTMAX_X];
    real *y = args->out[0];
    vreal scale = 1 / oj_strip_exponentials(strip, x, oj_strip_maximum(strip, x), y, y);
    OJ_EACH_STEP(strip, k, at, n, v_store_part(y + at, v_load_part(y + at, n) * scale, n));
}

static void OJ_TYPED(log_softmax)(oj_strip strip, const oj_args *args) {
    const real *x = args->in[OJ_SOFTMAX_X];
    real *y = args->out[0];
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

OJ_INLINE void strip_gradient(oj_strip strip, const oj_args *args, bool logarithmic) {
    const real *y = args->out[0], *g = args->grad_y;
    real *grad = args->grad[OJ_SOFTMAX_X];
    vreal sum = {0};
    OJ_EACH_STEP(strip, k, at, n,
                 sum = v_fma(v_load_part(g + at, n), logarithmic ? v_set(1) : v_load_part(y + at, n), sum));
    sum = oj_strip_total(strip, sum);
    if (strip.stride == 1 && oj_streams_runs(oj_count(&args->p->out[0]), strip.length)) {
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

static void OJ_TYPED(softmax_backward)(oj_strip strip, const oj_args *args) {
    strip_gradient(strip, args, false);
}

static void OJ_TYPED(log_softmax_backward)(oj_strip strip, const oj_args *args) {
    strip_gradient(strip, args, true);
}

static oj_status each_strip(const oj_args *args, strip_fn run) {
    oj_lines lines = oj_softmax_lines(args->p);
    int64_t strips = oj_strip_count(&lines);
    OJ_PARALLEL_FOR(4 * oj_count(&args->p->out[0]))
    for (int64_t strip = 0; strip < strips; strip++) run(oj_strip_at(&lines, strip), args);
    return OJ_OK;
}

static oj_status OJ_TYPED(forward)(const oj_args *args) {
    return each_strip(args, args->p->op->tag == OJ_SOFTMAX ? OJ_TYPED(softmax) : OJ_TYPED(log_softmax));
}

static oj_status OJ_TYPED(backward)(const oj_args *args) {
    bool plain = args->p->op->tag == OJ_SOFTMAX;
    return each_strip(args, plain ? OJ_TYPED(softmax_backward) : OJ_TYPED(log_softmax_backward));
}

OJ_CPU_KERNELS(softmax) = {
    {"softmax", OJ_TYPED(forward), OJ_TYPED(backward)},
    {"log_softmax", OJ_TYPED(forward), OJ_TYPED(backward)},
    {0},
};
