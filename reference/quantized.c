#include "ops/quantized.h"
#include "reference/codes.h"
#include "reference/pointwise.h"
#include "reference/short_sum.h"

enum { X = OJ_QUANTIZE_X, SCALE = OJ_QUANTIZE_SCALE, ZERO_POINT = OJ_QUANTIZE_ZERO_POINT };
enum { A = OJ_SCALED_A, B = OJ_SCALED_B, BIAS = OJ_SCALED_BIAS };

static int64_t block_of(const oj_scaling *s, int64_t i) {
    int64_t index[OJ_MAX_RANK], block = 0;
    oj_unravel(&s->values, i, index);
    for (int axis = 0; axis < s->values.rank; axis++)
        block = block * s->counts[axis] + index[axis] / s->block[axis];
    return block;
}

/* ---- Conversions ---- */

static const void *prepare_scaling(oj_ref *ref) {
    oj_scaling *scaling = OJ_NEW(ref->scratch, oj_scaling, 1);
    *scaling = oj_quantize_scaling(ref->p);
    return scaling;
}

static oj_ball zero_point_of(const oj_ref *ref, int64_t block) {
    return ref->p->in[ZERO_POINT].present ? oj_value_of(&ref->in[ZERO_POINT], block) : oj_exact(0);
}

static bool is_power_of_two(oj_ball a) {
    int exponent;
    return a.r == 0 && fabs(frexp(a.v, &exponent)) == 0.5;
}

/* Dividing by a power of two rounds nothing, so ties are then ties. */
static oj_sides quantized(const oj_ref *ref, int64_t i) {
    const oj_rounding *how = ref->how;
    int64_t block = block_of(ref->shared, i);
    oj_ball x = oj_get(how, &ref->in[X], i), scale = oj_get(how, &ref->in[SCALE], block),
            zero = zero_point_of(ref, block);
    oj_ball quotient =
        is_power_of_two(scale) && oj_is_finite(x) ? oj_times(x, 1 / scale.v) : oj_div(how, x, scale);
    if (fabs(quotient.v) <= oj_dtypes[how->storage].highest) quotient = oj_stage(how, quotient);
    return oj_coded(&(oj_coding){oj_format_of(ref->p->out[0].dtype), true, rint, rint(zero.v)},
                    oj_widen(quotient, ceil(zero.r)));
}

/* Kernels also take it as x scale - zero_point scale. */
static oj_sides dequantized(const oj_ref *ref, int64_t i) {
    const oj_rounding *how = ref->how;
    int64_t block = block_of(ref->shared, i);
    oj_ball x = oj_value_of(&ref->in[X], i), scale = oj_stage(how, oj_get(how, &ref->in[SCALE], block));
    if (!ref->p->in[ZERO_POINT].present) return oj_just(oj_mul(how, x, scale));
    oj_ball zero = zero_point_of(ref, block), steps = oj_sub(how, x, zero);
    if (oj_is_floating(ref->p->in[ZERO_POINT].dtype)) steps = oj_stage(how, steps);
    double reach = (oj_reach(x) + oj_reach(zero)) * oj_reach(scale);
    return oj_just(oj_regrouped(how, oj_widen(oj_mul(how, steps, scale), how->u * reach), reach));
}

static void quantize(oj_ref *ref, int64_t begin, int64_t end) {
    oj_put_values(ref, begin, end, quantized);
}

static void dequantize(oj_ref *ref, int64_t begin, int64_t end) {
    oj_put_values(ref, begin, end, dequantized);
}

/* ---- Products ---- */

/* A kernel may apply the scales one by one or multiply them first, to a term or to a sum of many. Up to this
 * size and down to its reciprocal, neither way leaves f32's range. */
static const double LARGEST_SCALE = 0x1p60;

static oj_ball scaled_factor(const oj_ref *ref, const oj_scaling *scaling, int factor, int64_t i) {
    oj_ball x = oj_value_of(&ref->in[factor], i);
    if (!ref->p->in[OJ_SCALED_SCALE_A + factor].present) return x;
    oj_ball scale = oj_read(&ref->in[OJ_SCALED_SCALE_A + factor], block_of(scaling, i));
    if (isnan(scale.v) || isnan(x.v)) return oj_exact(NAN);
    bool tame = oj_is_finite(scale) && oj_reach(scale) <= LARGEST_SCALE && !oj_is_unspecified(x);
    if (!tame || (isinf(x.v) && scale.r > 0)) return oj_unspecified();
    if (fabs(scale.v) < 1 / LARGEST_SCALE && isfinite(x.v)) scale = oj_widen(scale, fabs(scale.v));
    return x.r + scale.r > 0 ? oj_unrounded_product(x, scale) : oj_exact(x.v * scale.v);
}

typedef struct operands {
    oj_balls b;
    oj_rows right, bias;
} operands;

/* The values of b times their scales, which a double holds exactly. */
static oj_balls dequantized_b(const oj_ref *ref) {
    oj_scaling scaling = oj_factor_scaling(ref->p, B);
    oj_balls b = {scaling.values};
    b.desc.dtype = OJ_F64;
    int64_t count = oj_count(&b.desc), i = 0;
    double *values = OJ_NEW(ref->scratch, double, count);
    for (; i < count; i++) {
        oj_ball ball = scaled_factor(ref, &scaling, B, i);
        if (ball.r > 0) break;
        values[i] = ball.v;
    }
    if (i == count) return (oj_balls){b.desc, values};
    b.planes = oj_planes_new(ref->scratch, count);
    for (i = 0; i < count; i++) oj_planes_set(&b.planes, i, scaled_factor(ref, &scaling, B, i));
    return b;
}

static const void *prepare_operands(oj_ref *ref) {
    int64_t width = ref->p->out[0].shape[1];
    operands *o = OJ_NEW(ref->scratch, operands, 1);
    o->b = dequantized_b(ref);
    o->right = oj_rows_of(ref->how, ref->scratch, &o->b, (oj_lines){1, width, oj_product_depth(ref->p)});
    if (ref->p->in[BIAS].present)
        o->bias = oj_rows_of(ref->how, ref->scratch, &ref->in[BIAS], (oj_lines){1, width, 1});
    return o;
}

typedef struct lines_of_a {
    const oj_ref *ref;
    oj_scaling scaling;
    int64_t first_line, depth;
} lines_of_a;

/* Each of the two scales may cost a rounding. */
static void scaled_factors(const void *context, int64_t line, int64_t begin, int64_t end, oj_ball *factors) {
    const lines_of_a *a = context;
    const oj_rounding *how = a->ref->how;
    for (int64_t k = begin; k < end; k++) {
        oj_ball factor = scaled_factor(a->ref, &a->scaling, A, (a->first_line + line) * a->depth + k);
        factors[k - begin] = oj_mul(how, oj_mul(how, factor, oj_exact(1)), oj_exact(1));
    }
}

static oj_stack stack_of_y(const oj_problem *p) {
    return (oj_stack){1, p->out[0].shape[0], p->out[0].shape[1]};
}

static int64_t parts_of_y(const oj_problem *p) {
    return oj_submatrix_count(stack_of_y(p));
}

static void scaled_part(oj_ref *ref, const oj_submatrix *part) {
    const operands *o = ref->shared;
    lines_of_a a = {ref, oj_factor_scaling(ref->p, A), part->first_line, oj_product_depth(ref->p)};
    oj_summands terms = {part->lines, a.depth, scaled_factors, &a,
                         oj_columns_of(&o->right, part->first_column, part->width)};
    oj_add_summands(ref, part->sums, &terms);
    if (ref->p->in[BIAS].present) oj_submatrix_add_bias(part, &o->bias, 0);
    oj_put_product(part, ref, stack_of_y(ref->p), &terms);
}

static void scaled_matmul(oj_ref *ref, int64_t begin, int64_t end) {
    oj_each_submatrix(ref, stack_of_y(ref->p), begin, end, scaled_part);
}

/* A factor's values. One that is in doubt counts as 0 here, and is listed. */
typedef struct integers {
    int16_t *values;
    int64_t *doubts, *starts; /* row r's positions are from doubts[starts[r]] on */
} integers;

static const void *prepare_integers(oj_ref *ref) {
    const int64_t depth = oj_product_depth(ref->p);
    integers *factors = OJ_NEW(ref->scratch, integers, 2);
    for (int f = A; f <= B; f++) {
        const int64_t rows = ref->p->in[f].shape[0];
        integers *x = &factors[f];
        *x = (integers){OJ_NEW(ref->scratch, int16_t, rows * depth),
                        OJ_NEW(ref->scratch, int64_t, ref->in[f].data ? 0 : rows * depth),
                        OJ_NEW(ref->scratch, int64_t, rows + 1)};
        for (int64_t row = 0, count = 0; row < rows; x->starts[++row] = count)
            for (int64_t k = 0; k < depth; k++) {
                oj_ball value = oj_value_of(&ref->in[f], row * depth + k);
                if (value.r == 0)
                    x->values[row * depth + k] = (int16_t)value.v;
                else
                    x->doubts[count++] = k;
            }
    }
    return factors;
}

typedef struct signed_sums {
    int64_t sum, magnitude;
} signed_sums;

OJ_FOR_EACH_INSTRUCTION_SET static signed_sums certain_terms(const int16_t *a, const int16_t *b,
                                                             int64_t depth) {
    int64_t sum = 0, magnitude = 0;
#pragma omp simd reduction(+ : sum, magnitude)
    for (int64_t k = 0; k < depth; k++) {
        int32_t term = a[k] * b[k];
        sum += term;
        magnitude += term < 0 ? -term : term;
    }
    return (signed_sums){sum, magnitude};
}

static oj_ball integer_sum(const oj_ref *ref, int64_t row, int64_t column) {
    const integers *factors = ref->shared;
    const int64_t depth = oj_product_depth(ref->p);
    signed_sums certain =
        certain_terms(factors[A].values + row * depth, factors[B].values + column * depth, depth);
    oj_ball sum = oj_exact((double)certain.sum);
    double magnitude = (double)certain.magnitude;
    const int64_t lines[] = {row, column};
    for (int f = A; f <= B; f++)
        for (int64_t at = factors[f].starts[lines[f]]; at < factors[f].starts[lines[f] + 1]; at++) {
            int64_t k = factors[f].doubts[at];
            oj_ball a = oj_value_of(&ref->in[A], row * depth + k),
                    b = oj_value_of(&ref->in[B], column * depth + k);
            if (f == B && a.r > 0) continue; /* it is among a's too */
            oj_ball term = oj_unrounded_product(a, b);
            sum = oj_disturbed(oj_shifted(sum, term.v), term);
            magnitude += fabs(term.v);
        }
    return (magnitude + fabs(sum.v)) / 2 + sum.r <= INT32_MAX ? sum : oj_unspecified();
}

static void int_matmul(oj_ref *ref, int64_t begin, int64_t end) {
    const int64_t width = ref->p->out[0].shape[1];
    for (int64_t i = begin * width; i < end * width; i++)
        oj_put(ref, 0, i, integer_sum(ref, i / width, i % width));
}

static int64_t rows_of_y(const oj_problem *p) {
    return p->out[0].shape[0];
}

const oj_reference oj_references_quantized[] = {
    {"quantize", {{OJ_FORWARD_RESULTS, oj_elements_of_y, quantize, prepare_scaling}}},
    {"dequantize", {{OJ_FORWARD_RESULTS, oj_elements_of_y, dequantize, prepare_scaling}}},
    {"scaled_matmul", {{OJ_FORWARD_RESULTS, parts_of_y, scaled_matmul, prepare_operands}}},
    {"int_matmul", {{OJ_FORWARD_RESULTS, rows_of_y, int_matmul, prepare_integers}}},
    {0},
};
