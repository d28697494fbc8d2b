/* A slice is a line. */
#include "ops/product.h"
#include "reference/reference.h"
#include "reference/totals.h"

enum { X = OJ_REDUCE_X };

static int64_t line_count(const oj_problem *p) {
    oj_lines lines = oj_reduced_lines(p);
    return lines.outer * lines.inner;
}

static void forward(oj_ref *ref, int64_t begin, int64_t end) {
    const oj_lines lines = oj_reduced_lines(ref->p);
    const oj_dtype dtype = ref->p->out[0].dtype;
    const bool running = ref->p->op->tag == OJ_CUMPROD;
    for (int64_t line = begin; line < end; line++) {
        oj_factors factors = oj_no_factors(running);
        for (int64_t k = 0, i = oj_line_start(&lines, line); k < lines.length; k++, i += lines.inner) {
            oj_multiply_by(ref->how, &factors, oj_get(ref->how, &ref->in[X], i));
            if (running) oj_put(ref, 0, i, oj_product_in(ref->how, &factors, dtype));
        }
        if (!running) oj_put(ref, 0, line, oj_product_in(ref->how, &factors, dtype));
    }
}

/* grad.x[k] = (x[0] ... x[k - 1]) later[k], where later[k] = g[k] + x[k + 1] later[k + 1]. A kernel may
 * instead divide the sum of g[j] y[j] from k on by x[k], or multiply stored partial products. */
static void running_gradients(const oj_ref *ref, const oj_ball *x, const oj_lines *lines, int64_t start,
                              oj_ball *gradients) {
    const oj_rounding *how = ref->how;
    const double stored_u = oj_ulp(how->storage, 1);
    oj_factors all = oj_no_factors(true);
    for (int64_t k = 0; k < lines->length; k++) {
        gradients[k] = all.product;
        oj_multiply_by(how, &all, x[k]);
    }
    oj_ball later = oj_exact(0), y = all.product;
    double size = 0, upstream_size = 0, lost = 0; /* of later's terms; of g; what the terms g y lose */
    for (int64_t k = lines->length - 1; k >= 0; k--) {
        oj_ball g = oj_get(how, ref->upstream, start + k * lines->inner), before = gradients[k];
        oj_ball next = k + 1 < lines->length ? x[k + 1] : oj_exact(0);
        later = oj_add(how, g, oj_mul(how, next, later));
        size = oj_reach(g) + oj_reach(next) * size;
        upstream_size += oj_reach(g);
        lost += oj_reach(g) * oj_quotient_error(how, y, oj_exact(1)) +
                oj_quotient_error(how, oj_mul(how, g, y), oj_exact(1));
        double regrouping = (2 * stored_u + (double)(lines->length - k) * how->u) * oj_reach(before) * size;
        oj_ball gradient =
            oj_widen(oj_mul(how, before, later), regrouping + (x[k].v == 0 ? 0 : lost / fabs(x[k].v)));
        if (x[k].v == 0)
            gradient = oj_widen_to(gradient, oj_mul(how, oj_stored(how, before), oj_stage(how, later)));
        gradients[k] =
            isfinite(lost) ? oj_among_products(how, &all, gradient, upstream_size) : oj_unspecified();
        y = before;
    }
}

static void backward(oj_ref *ref, int64_t begin, int64_t end) {
    const oj_lines lines = oj_reduced_lines(ref->p);
    oj_ball *x = OJ_NEW(ref->scratch, oj_ball, 2 * lines.length), *gradients = x + lines.length;
    for (int64_t line = begin; line < end; line++) {
        const int64_t start = oj_line_start(&lines, line);
        for (int64_t k = 0; k < lines.length; k++)
            x[k] = oj_get(ref->how, &ref->in[X], start + k * lines.inner);
        if (ref->p->op->tag == OJ_CUMPROD)
            running_gradients(ref, x, &lines, start, gradients);
        else
            oj_product_gradients(ref->how, x, lines.length, oj_get(ref->how, ref->upstream, line), gradients);
        for (int64_t k = 0; k < lines.length; k++)
            oj_put(ref, OJ_GRAD(X), start + k * lines.inner, gradients[k]);
    }
}

#define PASSES                                        \
    {                                                 \
        {OJ_FORWARD_RESULTS, line_count, forward}, {  \
            OJ_BACKWARD_RESULTS, line_count, backward \
        }                                             \
    }

const oj_reference oj_references_product[] = {{"prod", PASSES}, {"cumprod", PASSES}, {0}};
