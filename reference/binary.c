#include "ops/binary.h"
#include "reference/broadcast.h"
#include "reference/reference.h"

/* Double has more than twice the digits of f32, so the judge's second rounding changes nothing. */
static oj_ball value(const oj_rounding *how, oj_binary f, double a, double b) {
    switch (f) {
    case OJ_ADD: return oj_exact(a + b);
    case OJ_SUB: return oj_exact(a - b);
    case OJ_MUL: return oj_exact(a * b);
    case OJ_DIV: return oj_div(how, oj_operand(how, a), oj_operand(how, b));
    default: return oj_pow(how, oj_operand(how, a), oj_operand(how, b));
    }
}

/* A quotient or a power that a gradient goes on to scale. It may overflow though the gradient would not;
 * only a pole, where `x` is 0, gives a certain infinity. */
static oj_ball factor(const oj_rounding *how, oj_ball f, oj_ball x) {
    bool overflows = fabs(f.v) + f.r > how->huge && x.v != 0;
    return overflows ? oj_unspecified() : f;
}

/* -a / b^2, without the square, which would overflow first. */
static oj_ball slope_by_divisor(const oj_rounding *how, oj_ball a, oj_ball b) {
    oj_ball quotient = oj_stage(how, factor(how, oj_div(how, a, b), b));
    return oj_neg(oj_stage(how, factor(how, oj_div(how, quotient, b), b)));
}

/* b a^(b - 1). Where b - 1 needs no rounding it stays whole, as a negative base requires. */
static oj_ball slope_by_base(const oj_rounding *how, oj_ball a, oj_ball b) {
    if (b.v == 0) return oj_exact(0);
    oj_dtype held = how->declared & OJ_ROUNDS_STAGES ? how->storage : oj_compute_dtype(how->storage);
    double less = b.v - 1;
    bool exact = b.r == 0 && oj_round_to(held, less) == less && less + 1 == b.v && b.v - less == 1;
    oj_ball exponent = exact ? oj_exact(less) : oj_stage(how, oj_sub(how, b, oj_exact(1)));
    return oj_mul(how, b, oj_stage(how, factor(how, oj_pow(how, a, exponent), a)));
}

/* a^b log a, from the y that forward stored. */
static oj_ball slope_by_exponent(const oj_rounding *how, oj_ball a, oj_ball b) {
    if (a.v < 0) return oj_unspecified();
    if (a.v == 0 && b.v >= 0) return oj_exact(0);
    return oj_mul(how, oj_stored(how, factor(how, oj_pow(how, a, b), a)), oj_stage(how, oj_log(how, a)));
}

/* What one element of y, with upstream gradient g, adds to the gradient of `input`. */
static oj_ball contribution(const oj_rounding *how, oj_binary f, int input, oj_ball g, oj_ball a, oj_ball b) {
    bool of_a = input == OJ_BINARY_A;
    switch (f) {
    case OJ_ADD: return g;
    case OJ_SUB: return of_a ? g : oj_neg(g);
    case OJ_MUL: return oj_mul(how, g, of_a ? b : a);
    case OJ_DIV:
        if (isnan(a.v) || isnan(b.v)) return oj_unspecified();
        return of_a ? oj_div(how, g, b) : oj_mul(how, g, slope_by_divisor(how, a, b));
    default:
        if (!isfinite(a.v) || !isfinite(b.v)) return oj_unspecified();
        return oj_mul(how, g, oj_stage(how, of_a ? slope_by_base(how, a, b) : slope_by_exponent(how, a, b)));
    }
}

typedef struct strides {
    int64_t a[OJ_MAX_RANK], b[OJ_MAX_RANK], y[OJ_MAX_RANK];
} strides;

static strides strides_of(const oj_problem *p) {
    strides s;
    oj_broadcast_strides(&p->in[OJ_BINARY_A], &p->out[0], s.a);
    oj_broadcast_strides(&p->in[OJ_BINARY_B], &p->out[0], s.b);
    oj_broadcast_strides(&p->out[0], &p->out[0], s.y);
    return s;
}

static void forward(oj_ref *ref, int64_t begin, int64_t end) {
    const oj_desc *y = &ref->p->out[0];
    strides s = strides_of(ref->p);
    int64_t index[OJ_MAX_RANK];
    oj_unravel(y, begin, index);
    for (int64_t i = begin; i < end; i++, oj_step(y, ~0U, index)) {
        double a = oj_value_at(&ref->in[OJ_BINARY_A], oj_element_at(y, s.a, index));
        double b = oj_value_at(&ref->in[OJ_BINARY_B], oj_element_at(y, s.b, index));
        oj_put(ref, 0, i, value(ref->how, ref->p->op->tag, a, b));
    }
}

static oj_ball contribution_at(const oj_ref *ref, int input, const strides *s, const int64_t *index) {
    const oj_rounding *how = ref->how;
    const oj_desc *y = &ref->p->out[0];
    return contribution(how, ref->p->op->tag, input,
                        oj_get(how, ref->upstream, oj_element_at(y, s->y, index)),
                        oj_get(how, &ref->in[OJ_BINARY_A], oj_element_at(y, s->a, index)),
                        oj_get(how, &ref->in[OJ_BINARY_B], oj_element_at(y, s->b, index)));
}

static void gradient(oj_ref *ref, int input, int64_t begin, int64_t end) {
    const oj_rounding *how = ref->how;
    const oj_desc *y = &ref->p->out[0];
    strides s = strides_of(ref->p);
    oj_repeats at = oj_repeats_of(&ref->p->in[input], begin, y);
    for (int64_t i = begin; i < end; i++, oj_step(y, ~at.repeated, at.index)) {
        if (at.count == 1) {
            oj_put(ref, OJ_GRAD(input), i, contribution_at(ref, input, &s, at.index));
            continue;
        }
        oj_sum sum = {0};
        for (int64_t k = 0; k < at.count; k++, oj_step(y, at.repeated, at.index))
            oj_sum_add(how, &sum, oj_stage(how, contribution_at(ref, input, &s, at.index)));
        oj_put(ref, OJ_GRAD(input), i, oj_sum_total(how, &sum));
    }
}

static void gradient_of_a(oj_ref *ref, int64_t begin, int64_t end) {
    gradient(ref, OJ_BINARY_A, begin, end);
}

static void gradient_of_b(oj_ref *ref, int64_t begin, int64_t end) {
    gradient(ref, OJ_BINARY_B, begin, end);
}

static int64_t elements_of_y(const oj_problem *p) {
    return oj_count(&p->out[0]);
}

static int64_t elements_of_a(const oj_problem *p) {
    return oj_count(&p->in[OJ_BINARY_A]);
}

static int64_t elements_of_b(const oj_problem *p) {
    return oj_count(&p->in[OJ_BINARY_B]);
}

#define PASSES                                                              \
    {                                                                       \
        {OJ_FORWARD_RESULTS, elements_of_y, forward},                       \
            {OJ_BIT(OJ_GRAD(OJ_BINARY_A)), elements_of_a, gradient_of_a}, { \
            OJ_BIT(OJ_GRAD(OJ_BINARY_B)), elements_of_b, gradient_of_b      \
        }                                                                   \
    }

const oj_reference oj_references_binary[] = {
    {"add", PASSES}, {"sub", PASSES}, {"mul", PASSES}, {"div", PASSES}, {"pow", PASSES}, {0},
};
