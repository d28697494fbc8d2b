/* Diagnoses that blame the arithmetic: narrower inputs, a declaration that is missing, flushed subnormals. */
#include "judge/inquiry.h"

/* The values in a narrower dtype. `exactly` tells whether that changed none. */
static oj_array narrowed(oj_inquiry *q, const oj_array *array, oj_dtype dtype, bool *exactly) {
    if (!array->data || !oj_is_floating(array->desc.dtype)) return *array;
    oj_desc desc = array->desc;
    desc.dtype = dtype;
    oj_array narrow = oj_array_new(&q->arena, &desc);
    for (int64_t i = 0; i < oj_count(&desc); i++) {
        oj_store(narrow.data, dtype, i, oj_at(array, i));
        *exactly &= oj_at(&narrow, i) == oj_at(array, i) || isnan(oj_at(array, i));
    }
    return narrow;
}

/* As under automatic mixed precision, where the result may or may not have been rounded too. */
static bool passes_in(oj_inquiry *q, oj_dtype dtype) {
    const oj_problem *given = q->oracle->p;
    if (oj_dtypes[dtype].bytes >= oj_dtypes[given->dtype].bytes || !oj_inquiry_has_time(q)) return false;
    oj_problem p = oj_problem_copy(&q->arena, given);
    oj_oracle oracle = oj_oracle_derive(&q->arena, q->oracle);
    oj_array *got = oj_duplicate(&q->arena, q->answers.got, sizeof *got * (size_t)oj_result_count(p.op));
    bool ignored = true, result_is_narrow = true;
    p.dtype = dtype;
    oracle.p = &p;
    for (int i = 0; i < p.op->input_count; i++) {
        oracle.in[i] = narrowed(q, &oracle.in[i], dtype, &ignored);
        if (p.graph && p.in[i].present) p.in[i] = oracle.in[i].desc;
    }
    if (p.graph && !oj_infer(&p, &q->arena, &(oj_error){0})) return false;
    for (int i = 0; i < p.op->output_count; i++)
        oracle.upstream[i] = narrowed(q, &oracle.upstream[i], dtype, &ignored);
    oj_array narrow = narrowed(q, &got[q->result], dtype, &result_is_narrow);
    if (result_is_narrow) got[q->result] = narrow;
    oj_answers answers = q->answers;
    answers.got = got;
    return oj_inquiry_passes(q, oracle, &answers);
}

static bool passes_declaring(oj_inquiry *q, unsigned arithmetic) {
    oj_answers answers = q->answers;
    answers.arithmetic |= arithmetic;
    return answers.arithmetic != q->answers.arithmetic && oj_inquiry_passes(q, *q->oracle, &answers);
}

static double flushed(double value, oj_dtype dtype) {
    return fabs(value) < ldexp(1, oj_dtypes[dtype].min_exponent) ? copysign(0, value) : value;
}

static double tf32_toward_zero(double value, oj_dtype dtype) {
    (void)dtype;
    return isfinite(value) ? oj_bits_double(oj_double_bits(value) >> 42 << 42) : value;
}

static double tf32_to_nearest(double value, oj_dtype dtype) {
    return isfinite(value)
               ? tf32_toward_zero(oj_bits_double(oj_double_bits(value) + (UINT64_C(1) << 41)), dtype)
               : value;
}

static double bf16_toward_zero(double value, oj_dtype dtype) {
    (void)dtype;
    return isfinite(value) ? oj_bits_double(oj_double_bits(value) >> 45 << 45) : value;
}

static oj_array changed(oj_inquiry *q, const oj_array *array, double (*change)(double, oj_dtype)) {
    if (!array->data || !oj_is_floating(array->desc.dtype)) return *array;
    oj_array other = oj_array_new(&q->arena, &array->desc);
    for (int64_t i = 0; i < oj_count(&array->desc); i++)
        oj_store(other.data, array->desc.dtype, i, change(oj_at(array, i), array->desc.dtype));
    return other;
}

/* The bound stays as narrow as it was, so unlike a declaration's it fits only this one explanation. */
static bool passes_on(oj_inquiry *q, double (*change)(double, oj_dtype)) {
    if (!oj_inquiry_has_time(q)) return false;
    oj_oracle oracle = oj_oracle_derive(&q->arena, q->oracle);
    for (int i = 0; i < oracle.p->op->input_count; i++) oracle.in[i] = changed(q, &oracle.in[i], change);
    for (int i = 0; i < oracle.p->op->output_count; i++)
        oracle.upstream[i] = changed(q, &oracle.upstream[i], change);
    return oj_inquiry_passes(q, oracle, &q->answers);
}

static bool passes_flushing(oj_inquiry *q) {
    double *resolution = OJ_NEW(&q->arena, double, oj_result_count(q->oracle->p->op));
    oj_answers answers = q->answers;
    answers.resolution = resolution;
    resolution[q->result] = ldexp(1, oj_dtypes[oj_compute_dtype(q->oracle->p->dtype)].min_exponent);
    return passes_on(q, flushed) || oj_inquiry_passes(q, *q->oracle, &answers);
}

/* The arithmetic that passes, or null. Rounded inputs come first: a declaration's wider bound would
 * also cover them. */
static const char *coarser_arithmetic(oj_inquiry *q) {
    oj_dtype dtype = q->oracle->p->dtype;
    if (oj_has_coded_tensor(q->oracle->p) && passes_declaring(q, OJ_FP8_ACCUMULATOR_128))
        return "with the accumulator of fp8 tensor cores, promoted every 128 terms (fp8_accumulator_128)";
    if (oj_has_coded_tensor(q->oracle->p) && passes_declaring(q, OJ_FP8_ACCUMULATOR))
        return "with the accumulator of fp8 tensor cores, never promoted (fp8_accumulator)";
    if (passes_in(q, OJ_F32)) return "if it were computed in f32";
    if (dtype == OJ_F32 && (passes_on(q, tf32_to_nearest) || passes_on(q, tf32_toward_zero)))
        return "if inputs were rounded to TF32 (tf32)";
    if (passes_in(q, OJ_F16)) return "if inputs were rounded to f16";
    if (passes_in(q, OJ_BF16)) return "if inputs were rounded to bf16";
    if (dtype == OJ_F32 && passes_on(q, bf16_toward_zero)) return "if inputs were truncated to bf16";
    if (passes_declaring(q, OJ_ABSOLUTE_ACTIVATIONS))
        return "if sigmoid and tanh had an absolute error (absolute_activations)";
    if (passes_declaring(q, OJ_APPROXIMATE_FUNCTIONS))
        return "with the hardware's approximate functions (approximate_functions)";
    if (passes_declaring(q, OJ_TRUNCATES)) return "with an accumulator that rounds toward zero (truncates)";
    if (passes_declaring(q, OJ_ROUNDS_STAGES))
        return oj_format(&q->arena, "if intermediate tensors were rounded to %s (rounds_stages)",
                         oj_dtype_names[dtype]);
    if (dtype == OJ_F32 && (passes_declaring(q, OJ_TF32) || passes_declaring(q, OJ_TF32 | OJ_TRUNCATES)))
        return "under the wider bound for products in TF32 (tf32)";
    if (oj_is_half(dtype) && passes_declaring(q, OJ_HALF_PARTIAL_SUMS))
        return oj_format(&q->arena, "if the parts of a split sum were added in %s (half_partial_sums)",
                         oj_dtype_names[dtype]);
    if (oj_is_half(dtype) && passes_declaring(q, OJ_HALF_ACCUMULATOR | OJ_ROUNDS_STAGES))
        return oj_format(&q->arena, "with %s accumulator (half_accumulator)",
                         dtype == OJ_F16 ? "an f16" : "a bf16");
    return NULL;
}

const char *oj_coarser_arithmetic(oj_inquiry *q, bool widespread) {
    if (passes_flushing(q)) return "if subnormals were flushed to zero";
    return widespread ? coarser_arithmetic(q) : NULL;
}
