#include "ops/binary.h"
#include "reference/pointwise.h"

/* Carries errors through a step whose one rounding is the result's own. */
static const oj_rounding unrounded = {.storage = OJ_F64, .huge = DBL_MAX};

/* Double has more than twice the digits of f32, so the judge's second rounding changes nothing. In f64 the
 * radius is what the double lost, which is too little to reach a neighbour but matters to a later step. */
static oj_ball sum(const oj_rounding *how, oj_ball a, oj_ball b) {
    if (a.r + b.r > 0) return oj_add(how->storage == OJ_F64 ? how : &unrounded, a, b);
    double v = a.v + b.v, of_b = v - a.v, lost = fabs((a.v - (v - of_b)) + (b.v - of_b));
    return oj_around(v, how->storage == OJ_F64 && isfinite(lost) ? lost : 0);
}

static oj_ball product(const oj_rounding *how, oj_ball a, oj_ball b) {
    if (a.r > 0 && a.r == b.r && a.v == b.v) return oj_square(how->storage == OJ_F64 ? how : &unrounded, a);
    if (a.r + b.r > 0) return oj_mul(how->storage == OJ_F64 ? how : &unrounded, a, b);
    double v = a.v * b.v;
    return oj_around(v, how->storage == OJ_F64 && isfinite(v) ? fabs(fma(a.v, b.v, -v)) : 0);
}

/* A framework may hold the factor in the storage type. */
static oj_ball scaled(const oj_rounding *how, double factor, oj_ball b) {
    if (fabs(factor) == 1) return factor > 0 ? b : oj_neg(b);
    return oj_mul(how, oj_stage(how, oj_const(how, factor)), b);
}

static oj_sides value(const oj_ref *ref, const oj_elements *at) {
    const oj_rounding *how = ref->how;
    oj_ball a = oj_read(&ref->in[OJ_BINARY_A], at->in[OJ_BINARY_A]),
            b = oj_read(&ref->in[OJ_BINARY_B], at->in[OJ_BINARY_B]);
    oj_binary f = ref->p->op->tag;
    double factor = oj_factor_of_b(ref->p);
    if (f == OJ_MUL) return oj_just(product(how, a, b));
    if (f <= OJ_SUB && fabs(factor) == 1) return oj_just(sum(how, a, scaled(how, factor, b)));
    a = oj_flushable(how, a);
    b = oj_flushable(how, b);
    switch (f) {
    case OJ_DIV: return oj_just(oj_div(how, a, b));
    case OJ_POW: return oj_just(oj_pow(how, a, b));
    case OJ_MAXIMUM: return oj_just(oj_larger(a, b));
    case OJ_MINIMUM: return oj_just(oj_smaller(a, b));
    default: return oj_just(oj_add(how, a, oj_stage(how, scaled(how, factor, b))));
    }
}

/* A quotient or a power that a gradient goes on to scale. It may overflow though the gradient would not;
 * only a pole, where `x` is 0, gives a certain infinity. */
static oj_ball factor(const oj_rounding *how, oj_ball f, oj_ball x) {
    bool overflows = fabs(f.v) + f.r > how->huge && (x.v != 0 || x.r != 0);
    return overflows ? oj_unspecified() : f;
}

/* -a / b^2, without the square, which would overflow first. */
static oj_ball slope_by_divisor(const oj_rounding *how, oj_ball a, oj_ball b) {
    oj_ball quotient = oj_stage(how, factor(how, oj_div(how, a, b), b));
    return oj_neg(oj_stage(how, factor(how, oj_div(how, quotient, b), b)));
}

/* b a^(b - 1). Where b - 1 needs no rounding it stays whole, as a negative base requires. */
static oj_ball slope_by_base(const oj_rounding *how, oj_ball a, oj_ball b) {
    if (b.v == 0 && b.r == 0) return oj_exact(0);
    oj_dtype held = how->declared & OJ_ROUNDS_STAGES ? how->storage : oj_compute_dtype(how->storage);
    double less = b.v - 1;
    bool exact = b.r == 0 && oj_round_to(held, less) == less && less + 1 == b.v && b.v - less == 1;
    oj_ball exponent = exact ? oj_exact(less) : oj_stage(how, oj_sub(how, b, oj_exact(1)));
    return oj_mul(how, b, oj_stage(how, factor(how, oj_pow(how, a, exponent), a)));
}

/* a^b log a, from the y that forward stored. */
static oj_ball slope_by_exponent(const oj_rounding *how, oj_ball a, oj_ball b) {
    if (a.v < 0) return oj_unspecified();
    if (a.v == 0 && a.r == 0 && b.v - b.r >= 0) return oj_exact(0);
    return oj_mul(how, oj_stored(how, factor(how, oj_pow(how, a, b), a)), oj_stage(how, oj_log(how, a)));
}

static oj_ball smooth_term(const oj_rounding *how, oj_binary f, bool of_a, oj_ball g, oj_ball a, oj_ball b) {
    if (f == OJ_MUL) return oj_mul(how, g, of_a ? b : a);
    if (f == OJ_DIV) {
        if (isnan(a.v) || isnan(b.v)) return oj_unspecified();
        return of_a ? oj_div(how, g, b) : oj_mul(how, g, slope_by_divisor(how, a, b));
    }
    if (!oj_is_finite(a) || !oj_is_finite(b)) return oj_unspecified();
    return oj_mul(how, g, oj_stage(how, of_a ? slope_by_base(how, a, b) : slope_by_exponent(how, a, b)));
}

/* What one element of y adds to the gradient of `input`. */
static oj_sides term(const oj_ref *ref, int input, const oj_elements *at) {
    const oj_rounding *how = ref->how;
    oj_binary f = ref->p->op->tag;
    bool of_a = input == OJ_BINARY_A;
    oj_ball g = oj_get(how, ref->upstream, at->y);
    if (f <= OJ_SUB) return oj_just(of_a ? g : scaled(how, oj_factor_of_b(ref->p), g));
    oj_ball a = oj_get(how, &ref->in[OJ_BINARY_A], at->in[OJ_BINARY_A]),
            b = oj_get(how, &ref->in[OJ_BINARY_B], at->in[OJ_BINARY_B]);
    if (f < OJ_MAXIMUM) return oj_just(smooth_term(how, f, of_a, g, a, b));
    if (isnan(a.v) || isnan(b.v)) return oj_just(oj_unspecified());
    return of_a == (f == OJ_MAXIMUM) ? oj_kinked(a, b, oj_flat(g), oj_just(g))
                                     : oj_kinked(b, a, oj_flat(g), oj_just(g));
}

OJ_INNER_LOOP static void forward(oj_ref *ref, int64_t begin, int64_t end) {
    if (oj_is_floating(ref->p->out[0].dtype))
        oj_put_each(ref, begin, end, value);
    else
        oj_put_each(ref, begin, end, oj_integer_value);
}

static void gradient_of_a(oj_ref *ref, int64_t begin, int64_t end) {
    oj_put_summed(ref, OJ_BINARY_A, begin, end, term);
}

static void gradient_of_b(oj_ref *ref, int64_t begin, int64_t end) {
    oj_put_summed(ref, OJ_BINARY_B, begin, end, term);
}

static int64_t elements_of_a(const oj_problem *p) {
    return oj_count(&p->in[OJ_BINARY_A]);
}

static int64_t elements_of_b(const oj_problem *p) {
    return oj_count(&p->in[OJ_BINARY_B]);
}

#define ROW(op)                                                                 \
    {                                                                           \
        op, {                                                                   \
            {OJ_FORWARD_RESULTS, oj_elements_of_y, forward},                    \
                {OJ_BIT(OJ_GRAD(OJ_BINARY_A)), elements_of_a, gradient_of_a}, { \
                OJ_BIT(OJ_GRAD(OJ_BINARY_B)), elements_of_b, gradient_of_b      \
            }                                                                   \
        }                                                                       \
    }

const oj_reference oj_references_binary[] = {ROW("add"), ROW("sub"),     ROW("mul"),     ROW("div"),
                                             ROW("pow"), ROW("maximum"), ROW("minimum"), {0}};
