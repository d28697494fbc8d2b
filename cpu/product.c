/* A task multiplies a band of neighbouring lines, row by row. Backward never divides, so a factor of 0 is
 * no special case: it stores the products before each element, and then runs back through the line. */
#include "ops/product.h"
#include "cpu/family.h"

enum { X = OJ_REDUCE_X, BAND = 256 };

typedef struct band {
    int64_t start, line, width; /* where it begins in x, and in prod's y */
    int64_t rows, step;
    bool running;
} band;

static void OJ_TYPED(multiply_band)(const oj_args *args, band b) {
    const real *x = args->in[X];
    real *y = args->out[0], product[BAND];
    for (int64_t i = 0; i < b.width; i++) product[i] = 1;
    for (int64_t row = 0, at = b.start; row < b.rows; row++, at += b.step) {
#pragma omp simd
        for (int64_t i = 0; i < b.width; i++) product[i] *= x[at + i];
        for (int64_t i = 0; b.running && i < b.width; i++) y[at + i] = product[i];
    }
    if (!b.running) memcpy(y + b.line, product, (size_t)b.width * sizeof(real));
}

static void OJ_TYPED(differentiate_band)(const oj_args *args, band b) {
    const real *x = args->in[X], *g = args->grad_y;
    real *grad_x = args->grad[X], later[BAND];
    for (int64_t i = 0; i < b.width; i++) {
        grad_x[b.start + i] = 1;
        later[i] = b.running ? 0 : g[b.line + i];
    }
    int64_t at = b.start;
    for (int64_t row = 1; row < b.rows; row++, at += b.step)
#pragma omp simd
        for (int64_t i = at; i < at + b.width; i++) grad_x[i + b.step] = grad_x[i] * x[i];
    for (; at >= b.start; at -= b.step)
#pragma omp simd
        for (int64_t i = 0; i < b.width; i++) {
            const real sum = later[i] + (b.running ? g[at + i] : 0);
            grad_x[at + i] *= sum;
            later[i] = sum * x[at + i];
        }
}

static void multiply_integers(const oj_args *args, band b) {
    const uint64_t *x = args->in[X];
    uint64_t *y = args->out[0];
    for (int64_t i = 0; i < b.width; i++) {
        uint64_t product = 1;
        for (int64_t row = 0, at = b.start + i; row < b.rows; row++, at += b.step) {
            product *= x[at];
            if (b.running) y[at] = product;
        }
        if (!b.running) y[b.line + i] = product;
    }
}

static oj_status OJ_TYPED(product)(const oj_args *args) {
    const oj_lines lines = oj_reduced_lines(args->p);
    const int64_t bands = oj_ceil_div(lines.inner, BAND);
    void (*run)(const oj_args *, band) = args->dtype == OJ_I64             ? multiply_integers
                                         : args->call->phase == OJ_FORWARD ? OJ_TYPED(multiply_band)
                                                                           : OJ_TYPED(differentiate_band);
    OJ_PARALLEL_FOR(4 * oj_count(&args->p->in[X]))
    for (int64_t task = 0; task < lines.outer * bands; task++) {
        const int64_t column = task % bands * BAND, line = task / bands * lines.inner + column;
        run(args, (band){oj_line_start(&lines, line), line, oj_min(BAND, lines.inner - column), lines.length,
                         lines.inner, args->p->op->tag == OJ_CUMPROD});
    }
    return OJ_OK;
}

#define KERNEL(op) \
    { op, OJ_TYPED(product), OJ_TYPED(product), .integers = OJ_TYPED(product) }

OJ_CPU_KERNELS(product) = {KERNEL("prod"), KERNEL("cumprod"), {0}};
