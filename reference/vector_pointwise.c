/* Each formula follows its scalar rule step by step, and tests/unit/test_vectors.c holds it to that.
 */
#include "reference/vector_pointwise.h"

#include "ops/binary.h"
#include "ops/logic.h"
#include "reference/activations.h"
#include "reference/casts.h"
#include "reference/vector_functions.h"

static oj_planes operand(const oj_stretch *s, int input) {
    return oj_vector_flushable(s->w, oj_stretch_input(s, input));
}

static oj_planes upstream(const oj_stretch *s) {
    return oj_vector_flushable(s->w, oj_stretch_upstream(s));
}

static oj_planes exact(oj_vectors *w, double v) {
    return oj_vector_of(w, oj_exact(v));
}

static oj_planes constant(oj_vectors *w, double v) {
    return oj_vector_of(w, oj_const(w->how, v));
}

static oj_planes one_minus(oj_vectors *w, oj_planes a) {
    return oj_vector_sub(w, exact(w, 1), a);
}

static oj_planes one_plus(oj_vectors *w, oj_planes a) {
    return oj_vector_add(w, exact(w, 1), a);
}

/* ---- arithmetic.h ---- */

static oj_planes times_factor(const oj_stretch *s, oj_planes b) {
    oj_vectors *w = s->w;
    const double factor = oj_factor_of_b(s->ref->p);
    if (fabs(factor) == 1) return factor > 0 ? b : oj_vector_neg(w, b);
    return oj_vector_mul(w, oj_vector_of(w, oj_stage(w->how, oj_const(w->how, factor))), b);
}

static oj_planes sum(const oj_stretch *s) {
    if (fabs(oj_factor_of_b(s->ref->p)) == 1)
        return oj_vector_last_sum(s->w, oj_stretch_input(s, OJ_BINARY_A),
                                  times_factor(s, oj_stretch_input(s, OJ_BINARY_B)));
    return oj_vector_add(s->w, operand(s, OJ_BINARY_A),
                         oj_vector_stage(s->w, times_factor(s, operand(s, OJ_BINARY_B))));
}

static oj_planes product(const oj_stretch *s) {
    return oj_vector_last_product(s->w, oj_stretch_input(s, OJ_BINARY_A), oj_stretch_input(s, OJ_BINARY_B));
}

static oj_planes quotient(const oj_stretch *s) {
    return oj_vector_div(s->w, operand(s, OJ_BINARY_A), operand(s, OJ_BINARY_B));
}

static bool is_of_a(const oj_stretch *s) {
    return s->result == OJ_GRAD(OJ_BINARY_A);
}

static oj_planes sum_gradient(const oj_stretch *s) {
    return is_of_a(s) ? upstream(s) : times_factor(s, upstream(s));
}

static oj_planes product_gradient(const oj_stretch *s) {
    return oj_vector_mul(s->w, upstream(s), operand(s, is_of_a(s) ? OJ_BINARY_B : OJ_BINARY_A));
}

static oj_planes quotient_gradient(const oj_stretch *s) {
    oj_vectors *w = s->w;
    const oj_planes a = operand(s, OJ_BINARY_A), b = operand(s, OJ_BINARY_B);
    if (is_of_a(s)) return oj_vector_beside(w, oj_vector_div(w, upstream(s), b), a);
    const oj_planes y = oj_vector_stage(w, oj_vector_div(w, a, b));
    return oj_vector_mul(w, upstream(s), oj_vector_neg(w, oj_vector_stage(w, oj_vector_div(w, y, b))));
}

static oj_planes power(const oj_stretch *s) {
    oj_vectors *w = s->w;
    const oj_planes a = operand(s, OJ_BINARY_A);
    const double exponent = oj_value_at(&s->ref->in[OJ_BINARY_B], 0);
    if (s->result == 0) return oj_vector_pow(w, a, exponent);
    const oj_planes slope =
        oj_vector_mul(w, exact(w, exponent), oj_vector_stage(w, oj_vector_pow(w, a, exponent - 1)));
    return oj_vector_mul(w, upstream(s), oj_vector_stage(w, slope));
}

static bool is_square_or_cube(const oj_ref *ref) {
    if (oj_count(&ref->p->in[OJ_BINARY_B]) != 1) return false;
    const oj_ball exponent = oj_read(&ref->in[OJ_BINARY_B], 0);
    return exponent.r == 0 && (exponent.v == 2 || exponent.v == 3);
}

oj_formula *oj_binary_formula(const oj_ref *ref, int result) {
    const oj_binary f = ref->p->op->tag;
    if (f == OJ_POW) return result != OJ_GRAD(OJ_BINARY_B) && is_square_or_cube(ref) ? power : NULL;
    if (f <= OJ_SUB) return result == 0 ? sum : sum_gradient;
    if (f == OJ_MUL) return result == 0 ? product : product_gradient;
    if (f == OJ_DIV) return result == 0 ? quotient : quotient_gradient;
    return NULL;
}

/* ---- functions.c and activations.c ---- */

static oj_planes neg(const oj_stretch *s) {
    return oj_vector_neg(s->w, s->result == 0 ? oj_stretch_input(s, OJ_UNARY_X) : upstream(s));
}

static oj_planes root(const oj_stretch *s) {
    return oj_vector_sqrt(s->w, operand(s, OJ_UNARY_X));
}

static oj_planes reciprocal(const oj_stretch *s) {
    return oj_vector_div(s->w, exact(s->w, 1), operand(s, OJ_UNARY_X));
}

static oj_planes relu(const oj_stretch *s) {
    const oj_planes x = operand(s, OJ_UNARY_X);
    return oj_vector_rectified(s->w, x, s->result == 0 ? x : upstream(s), s->result == 0);
}

static oj_planes exponential(const oj_stretch *s) {
    oj_vectors *w = s->w;
    const oj_planes y = oj_vector_exp(w, operand(s, OJ_UNARY_X));
    return s->result == 0 ? y : oj_vector_mul(w, upstream(s), oj_vector_stored(w, y));
}

static oj_planes sigmoid(const oj_stretch *s) {
    oj_vectors *w = s->w;
    oj_planes y = oj_vector_sigmoid(w, operand(s, OJ_UNARY_X));
    if (s->result == 0) return y;
    y = oj_vector_stored(w, y);
    return oj_vector_mul(
        w, oj_vector_stage(w, oj_vector_mul(w, upstream(s), oj_vector_stage(w, one_minus(w, y)))), y);
}

static oj_planes hyperbolic_tangent(const oj_stretch *s) {
    oj_vectors *w = s->w;
    const oj_planes y = oj_vector_tanh(w, operand(s, OJ_UNARY_X));
    if (s->result == 0) return y;
    const oj_planes square = oj_vector_stage(w, oj_vector_square(w, oj_vector_stored(w, y)));
    return oj_vector_mul(w, upstream(s), oj_vector_stage(w, one_minus(w, square)));
}

static oj_planes silu(const oj_stretch *s) {
    oj_vectors *w = s->w;
    const oj_planes x = operand(s, OJ_UNARY_X), gate = oj_vector_sigmoid(w, x);
    if (s->result == 0) return oj_vector_mul(w, x, oj_vector_stage(w, gate));
    return oj_vector_mul(w, upstream(s),
                         oj_vector_mul(w, gate, one_plus(w, oj_vector_mul(w, x, one_minus(w, gate)))));
}

static oj_planes gelu_of(const oj_stretch *s, oj_planes x, oj_planes odd, oj_planes density) {
    oj_vectors *w = s->w;
    const oj_planes gate = oj_vector_mul(w, exact(w, 0.5), one_plus(w, odd));
    if (s->result == 0) return oj_vector_mul(w, x, gate);
    const oj_planes rise = oj_vector_mul(w, oj_vector_mul(w, x, constant(w, OJ_ROOT_2_OVER_PI / 2)), density);
    return oj_vector_mul(w, upstream(s), oj_vector_add(w, gate, rise));
}

/* Where the scalar rule takes x as it is. */
static oj_planes gelu_argument(const oj_stretch *s) {
    return oj_vector_within(s->w, operand(s, OJ_UNARY_X), OJ_GELU_FLAT * (1 - FLT_EPSILON));
}

static oj_planes gelu(const oj_stretch *s) {
    oj_vectors *w = s->w;
    const oj_planes x = gelu_argument(s), odd = oj_vector_erf(w, oj_vector_mul(w, x, constant(w, M_SQRT1_2)));
    if (s->result == 0) return gelu_of(s, x, odd, (oj_planes){0});
    const oj_planes exponent = oj_vector_neg(w, oj_vector_mul(w, exact(w, 0.5), oj_vector_square(w, x)));
    return gelu_of(s, x, odd, oj_vector_exp(w, exponent));
}

static oj_planes gelu_tanh(const oj_stretch *s) {
    oj_vectors *w = s->w;
    const oj_planes x = gelu_argument(s), square = oj_vector_square(w, x);
    const oj_planes u = oj_vector_mul(w, oj_vector_mul(w, constant(w, OJ_ROOT_2_OVER_PI), x),
                                      one_plus(w, oj_vector_mul(w, constant(w, OJ_GELU_CUBIC), square)));
    const oj_planes odd = oj_vector_tanh_of_gelu(w, u);
    if (s->result == 0) return gelu_of(s, x, odd, (oj_planes){0});
    const oj_planes steepness = one_plus(w, oj_vector_mul(w, constant(w, 3 * OJ_GELU_CUBIC), square));
    return gelu_of(s, x, odd, oj_vector_mul(w, one_minus(w, oj_vector_square(w, odd)), steepness));
}

oj_formula *oj_unary_formula(oj_unary f, int result) {
    switch (f) {
    case OJ_NEG: return neg;
    case OJ_RELU: return relu;
    case OJ_SILU: return silu;
    case OJ_GELU: return gelu;
    case OJ_GELU_TANH: return gelu_tanh;
    case OJ_SQRT: return result == 0 ? root : NULL;
    case OJ_RECIPROCAL: return result == 0 ? reciprocal : NULL;
    case OJ_EXP: return exponential;
    case OJ_SIGMOID: return sigmoid;
    case OJ_TANH: return hyperbolic_tangent;
    default: return NULL;
    }
}

/* ---- casts.c and comparison.h ---- */

static oj_planes cast(const oj_stretch *s) {
    const oj_planes x = s->result == 0 ? oj_stretch_input(s, OJ_CAST_X) : oj_stretch_upstream(s);
    return oj_vector_within(s->w, x, oj_dtypes[oj_result_desc(s->ref->p, s->result)->dtype].highest);
}

oj_formula *oj_cast_formula(const oj_problem *p) {
    const oj_cast c = oj_cast_of(p);
    return oj_compute_dtype(c.from) == OJ_F32 && oj_compute_dtype(c.to) == OJ_F32 && !c.saturates ? cast
                                                                                                  : NULL;
}

oj_planes oj_where_formula(const oj_stretch *s) {
    return oj_vector_chosen(s->w, oj_stretch_input(s, OJ_WHERE_CONDITION), oj_stretch_input(s, OJ_WHERE_A),
                            oj_stretch_input(s, OJ_WHERE_B));
}
