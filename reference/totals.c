#include "reference/totals.h"

oj_factors oj_no_factors(bool in_order) {
    return (oj_factors){in_order, oj_exact(1), 1, 1, 1, 1, 1, 1};
}

/* A product that underflows in double too is no exact 0, which would make NaN of a later infinity. */
static oj_ball partial_product(const oj_rounding *how, oj_ball a, oj_ball b) {
    const oj_ball product = oj_mul(how, a, b);
    const bool underflows = product.v == 0 && product.r == 0 && oj_reach(a) > 0 && oj_reach(b) > 0;
    return underflows ? oj_widen(product, how->tiny) : product;
}

void oj_multiply_by(const oj_rounding *how, oj_factors *f, oj_ball x) {
    f->product = f->count++ == 0 ? x : partial_product(how, f->product, x);
    f->plain *= oj_is_certain(x) ? x.v : NAN;
    f->whole *= (uint64_t)oj_integer_of(x);
    double size = oj_reach(x) > 0 ? oj_reach(x) : 1;
    f->rising = fmax(f->rising * size, f->in_order ? 1 : f->rising);
    f->falling = fmin(f->falling * size, f->in_order ? 1 : f->falling);
    f->largest = fmax(f->largest, f->rising);
    f->smallest = fmin(f->smallest, f->falling);
}

/* What underflows is then multiplied by the factors on both sides of it. */
oj_ball oj_among_products(const oj_rounding *how, const oj_factors *f, oj_ball a, double scale) {
    if (f->smallest < 2 * how->tiny) {
        double others = f->in_order ? f->largest * f->largest : f->largest;
        a = isinf(a.v) ? oj_unspecified() : oj_widen(a, (double)f->count * how->tiny * others * scale);
    }
    return oj_regrouped(how, a, f->largest * fmax(scale, 1));
}

oj_ball oj_product_in(const oj_rounding *how, const oj_factors *f, oj_dtype dtype) {
    if (oj_is_floating(dtype)) return f->count < 2 ? f->product : oj_among_products(how, f, f->product, 1);
    return oj_integer_total(dtype, f->plain, f->whole);
}

double oj_quotient_error(const oj_rounding *how, oj_ball product, oj_ball x) {
    if (x.v == 0) return 0;
    if (!oj_is_finite(product) || !oj_is_finite(x)) return INFINITY;
    oj_ball stored =
        oj_stored(how, oj_widen(oj_exact(product.v), 2 * how->u * oj_reach(product) + how->tiny));
    return oj_stage(how, oj_div(how, stored, oj_exact(x.v))).r;
}

void oj_product_gradients(const oj_rounding *how, const oj_ball *x, int64_t count, oj_ball upstream,
                          oj_ball *gradients) {
    oj_factors all = oj_no_factors(false);
    for (int64_t k = 0; k < count; k++) {
        gradients[k] = all.product;
        oj_multiply_by(how, &all, x[k]);
    }
    oj_ball after = oj_exact(1);
    for (int64_t k = count - 1; k >= 0; after = partial_product(how, after, x[k--])) {
        oj_ball others =
            oj_stage(how, partial_product(how, oj_stage(how, gradients[k]), oj_stage(how, after)));
        double error = oj_quotient_error(how, all.product, x[k]);
        others = isinf(error) ? oj_unspecified() : oj_widen(others, error);
        oj_ball gradient = oj_among_products(how, &all, oj_mul(how, others, upstream), oj_reach(upstream));
        gradients[k] = isfinite(all.product.v) ? gradient : oj_unspecified();
    }
}
