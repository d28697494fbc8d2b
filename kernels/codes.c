#include "kernels/codes.h"

#include "ops/cast.h"
#include "ops/quantized.h"

oj_codes oj_codes_of(const void *data, oj_dtype dtype) {
    const oj_dtype_info *f = oj_format_of(dtype);
    return (oj_codes){.data = (void *)data,
                      .bits = f->dl.bits,
                      .fraction_bits = f->digits - 1,
                      .min_exponent = f->min_exponent,
                      .is_integer = f->kind == OJ_INTEGER || f->kind == OJ_TRUTH,
                      .is_bool = f->kind == OJ_TRUTH,
                      .has_infinity = f->has_infinity,
                      .has_nan = f->has_nan,
                      .lowest = f->lowest,
                      .highest = f->highest};
}

static oj_codes input(const oj_args *args, int i) {
    return oj_codes_of(args->in[i], args->p->in[i].dtype);
}

static oj_conversion into_y(const oj_args *args, oj_scaled from, bool quantizes, bool saturates) {
    const oj_desc *y = args->p->out;
    return (oj_conversion){from, oj_codes_of(args->out[0], y->dtype), oj_count(y), quantizes, saturates};
}

bool oj_cast_is_coded(const oj_problem *p) {
    return p->in[OJ_CAST_X].dtype > OJ_BOOL || p->out[0].dtype > OJ_BOOL || oj_flag(p, OJ_CAST_SATURATE);
}

oj_conversion oj_coded_cast(const oj_args *args) {
    return into_y(args, (oj_scaled){input(args, OJ_CAST_X)}, false, oj_flag(args->p, OJ_CAST_SATURATE));
}

oj_conversion oj_scaled_conversion(const oj_args *args) {
    oj_scaled from = {input(args, OJ_QUANTIZE_X), input(args, OJ_QUANTIZE_SCALE),
                      input(args, OJ_QUANTIZE_ZERO_POINT), oj_quantize_scaling(args->p)};
    bool quantizes = args->p->op->tag == OJ_QUANTIZE;
    return into_y(args, from, quantizes, quantizes);
}

oj_scaled oj_scaled_factor(const oj_args *args, int factor) {
    if (args->p->op->tag == OJ_INT_MATMUL) return (oj_scaled){input(args, factor)};
    return (oj_scaled){input(args, factor), input(args, OJ_SCALED_SCALE_A + factor),
                       .scaling = oj_factor_scaling(args->p, factor)};
}

oj_codes oj_scaled_bias(const oj_args *args) {
    return args->p->op->tag == OJ_INT_MATMUL ? (oj_codes){0} : input(args, OJ_SCALED_BIAS);
}
