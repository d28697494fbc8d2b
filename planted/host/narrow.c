/* The backend `planted_narrow`: quantizing, dequantizing and the scaled product, on the codes as they lie. */
#include "kernels/codes.h"
#include "ops/quantized.h"
#include "planted/host/host.h"

/* The value's own scale or zero point, or the one that a wrong index finds. */
static int64_t block_of(const oj_args *args, const oj_scaling *s, int64_t i) {
    const int64_t block = oj_block_of(s, i), last = s->values.rank - 1;
    if (oj_has_bug(args, "dequantize-neighbouring-scale") && last >= 0 && (i + 1) % s->values.shape[last])
        return oj_block_of(s, i + 1);
    if (oj_has_bug(args, "scaled-matmul-transposed-scales") && s->counts[0] == s->counts[1])
        return block % s->counts[1] * s->counts[0] + block / s->counts[1];
    return block;
}

static double dequantized(const oj_args *args, const oj_scaled *from, int64_t i) {
    bool swaps = from->x.bits == 4 && oj_has_bug(args, "dequantize-swapped-nibbles");
    double x = oj_decode(&from->x, swaps ? i ^ 1 : i);
    if (!from->scale.data) return x;
    int64_t block = block_of(args, &from->scaling, i);
    if (from->zero_point.data)
        x -= oj_decode(&from->zero_point, block) + oj_has_bug(args, "dequantize-zero-point-plus-one");
    return x * oj_decode(&from->scale, block);
}

static oj_status dequantize(const oj_args *args) {
    const oj_conversion c = oj_scaled_conversion(args);
    for (int64_t i = 0; i < c.count; i++) oj_put_encoded(&c.to, i, dequantized(args, &c.from, i), false);
    return OJ_OK;
}

static double leading_bits(double value, int fraction_bits) {
    return oj_bits_double(oj_double_bits(value) >> (52 - fraction_bits) << (52 - fraction_bits));
}

static oj_status quantize(const oj_args *args) {
    const oj_conversion c = oj_scaled_conversion(args);
    for (int64_t i = 0; i < c.count; i++) {
        int64_t block = oj_block_of(&c.from.scaling, i);
        double q = oj_decode(&c.from.x, i) / oj_decode(&c.from.scale, block);
        double zero = c.from.zero_point.data ? oj_decode(&c.from.zero_point, block) : 0;
        if (c.to.is_integer)
            q = (oj_has_bug(args, "quantize-ties-away") ? round(q) : rint(q)) + zero;
        else if (oj_has_bug(args, "quantize-truncates"))
            q = leading_bits(q, c.to.fraction_bits);
        oj_put_encoded(&c.to, i, q, !oj_has_bug(args, "quantize-overflows"));
    }
    return OJ_OK;
}

static oj_status unpacked_result(const oj_args *args, oj_support *support) {
    (void)support;
    return oj_takes_if(args, !oj_is_packed(args->p->out[0].dtype));
}

static oj_status scaled_matmul(const oj_args *args) {
    const oj_scaled a = oj_scaled_factor(args, OJ_SCALED_A), b = oj_scaled_factor(args, OJ_SCALED_B);
    const oj_codes bias = oj_scaled_bias(args), y = oj_codes_of(args->out[0], args->p->out[0].dtype);
    const int64_t depth = oj_product_depth(args->p), width = args->p->out[0].shape[1];
    const bool is_short = oj_has_bug(args, "scaled-matmul-short-accumulator");
    for (int64_t i = 0; i < oj_result_count(args); i++) {
        double sum = 0;
        for (int64_t k = 0; k < depth; k++) {
            sum +=
                dequantized(args, &a, i / width * depth + k) * dequantized(args, &b, i % width * depth + k);
            if (is_short && k % 32 == 31) sum = leading_bits(sum, 13);
        }
        oj_put_encoded(&y, i, sum + (bias.data ? oj_decode(&bias, i % width) : 0), false);
    }
    return OJ_OK;
}

static const oj_kernel kernels[] = {
    {"quantize", quantize, NULL, unpacked_result, OJ_AS_STORED,
     OJ_BUGS("quantize-truncates", "quantize-ties-away", "quantize-overflows")},
    {"dequantize", dequantize, .staging = OJ_AS_STORED,
     OJ_BUGS("dequantize-swapped-nibbles", "dequantize-neighbouring-scale",
             "dequantize-zero-point-plus-one")},
    {"scaled_matmul", scaled_matmul, .staging = OJ_AS_STORED,
     OJ_BUGS("scaled-matmul-transposed-scales", "scaled-matmul-short-accumulator")},
    {0},
};

const oj_planted_table oj_planted_backend = {"planted_narrow", OJ_ALL_DTYPES & ~OJ_BIT(OJ_F64), {kernels}};
