#include "ops/quantized.h"

#include "ops/draw.h"
#include "ops/rules.h"

#include <inttypes.h>

enum { X = OJ_QUANTIZE_X, SCALE = OJ_QUANTIZE_SCALE, ZERO_POINT = OJ_QUANTIZE_ZERO_POINT };
enum { A = OJ_SCALED_A, B = OJ_SCALED_B, BIAS = OJ_SCALED_BIAS };

#define CODES "i8, u8, e4m3fn, e5m2, e2m1x2, i4x2 or u4x2"

static bool is_quantized(oj_dtype dtype) {
    return oj_dtypes[dtype].bytes == 1 && dtype != OJ_BOOL && dtype != OJ_E8M0;
}

static bool holds_integers(oj_dtype dtype) {
    return oj_format_of(dtype)->kind == OJ_INTEGER;
}

static bool expect_quantized(const char *name, oj_dtype dtype, oj_error *error) {
    return is_quantized(dtype) || oj_fail(error, "%s is %s, expected " CODES, name, oj_dtype_names[dtype]);
}

/* A result that is computed in floating point sets the call's dtype, whatever the scales have. */
static bool take_floating(oj_problem *p, int attr, oj_error *error) {
    oj_dtype to = (oj_dtype)oj_int(p, attr);
    if (!oj_is_floating(to))
        return oj_fail(error, "to is %s, expected f32, f64, f16 or bf16", oj_dtype_names[to]);
    p->dtype = to;
    return true;
}

static bool check_zero_point(const oj_problem *p, oj_dtype codes, oj_error *error) {
    const oj_desc zero = oj_unpacked(&p->in[ZERO_POINT]);
    if (!zero.present) return true;
    if (!holds_integers(codes))
        return oj_fail(error, "zero_point is given beside %s, expected it only for integers",
                       oj_dtype_names[codes]);
    if (!holds_integers(zero.dtype) && (p->op->tag == OJ_QUANTIZE || !oj_is_floating(zero.dtype)))
        return oj_fail(error, "zero_point is %s, expected an integer dtype", oj_dtype_names[zero.dtype]);
    return (oj_same_shape(&zero, &p->in[SCALE]) && (zero.rank > 0 || !oj_is_packed(zero.dtype))) ||
           oj_fail(error, "zero_point has values of shape %s, expected %s like scale",
                   oj_shape_text(&zero).text, oj_shape_text(&p->in[SCALE]).text);
}

static bool conversion_shapes(oj_problem *p, oj_error *error) {
    oj_dtype to = (oj_dtype)oj_int(p, OJ_QUANTIZE_TO),
             codes = p->op->tag == OJ_QUANTIZE ? to : p->in[X].dtype;
    return expect_quantized(p->op->tag == OJ_QUANTIZE ? "to" : "x", codes, error) &&
           (p->op->tag == OJ_QUANTIZE || take_floating(p, OJ_QUANTIZE_TO, error)) &&
           oj_expect_scales(p, X, SCALE, OJ_QUANTIZE_BLOCK, error) && check_zero_point(p, codes, error) &&
           oj_convert_shape(p, to, error);
}

static bool product_shapes(oj_problem *p, oj_dtype to, oj_error *error) {
    for (int i = A; i <= B; i++)
        if (!expect_quantized(p->op->inputs[i].name, p->in[i].dtype, error) ||
            !oj_expect_rank(p, i, 2, 2, error))
            return false;
    int64_t depth = oj_unpacked(&p->in[B]).shape[1];
    if (depth != oj_product_depth(p))
        return oj_fail(error, "a row of b has %" PRId64 " values, expected %" PRId64 " like a row of a",
                       depth, oj_product_depth(p));
    p->out[0] = oj_desc_make(to, 2, (int64_t[]){p->in[A].shape[0], p->in[B].shape[0]});
    return true;
}

static bool scaled_shapes(oj_problem *p, oj_error *error) {
    if (!take_floating(p, OJ_SCALED_TO, error) || !product_shapes(p, p->dtype, error)) return false;
    for (int i = A; i <= B; i++)
        if (!oj_expect_scales(p, i, OJ_SCALED_SCALE_A + i, OJ_SCALED_BLOCK_A + i, error)) return false;
    if (p->in[BIAS].present && !oj_is_floating(p->in[BIAS].dtype))
        return oj_fail(error, "bias is %s, expected a floating dtype", oj_dtype_names[p->in[BIAS].dtype]);
    return oj_expect_shape(p, BIAS, 1, p->in[B].shape, "the rows of b", error);
}

static bool integer_shapes(oj_problem *p, oj_error *error) {
    for (int i = A; i <= B; i++)
        if (!holds_integers(p->in[i].dtype))
            return oj_fail(error, "%s is %s, expected i8, u8, i4x2 or u4x2", p->op->inputs[i].name,
                           oj_dtype_names[p->in[i].dtype]);
    return product_shapes(p, OJ_I32, error);
}

static double flops(const oj_problem *p) {
    return (double)oj_count(&p->out[0]) * (double)oj_max(2 * oj_product_depth(p), 1);
}

static oj_dtype draw_codes(oj_draw *draw) {
    static const oj_dtype codes[] = {OJ_E4M3FN, OJ_E4M3FN, OJ_E5M2, OJ_I8,  OJ_I8,
                                     OJ_U8,     OJ_E2M1X2, OJ_I4X2, OJ_U4X2};
    return codes[oj_draw_int(draw, 0, OJ_LENGTH(codes) - 1)];
}

/* By tensor, by channel, by group or by block. */
static void draw_scales(oj_problem *p, oj_draw *draw, int input, int scale, int attr) {
    static const oj_dtype dtypes[] = {OJ_F32, OJ_F32, OJ_F32, OJ_BF16, OJ_E8M0, OJ_E4M3FN};
    oj_desc *scales = &p->in[scale];
    *scales = oj_unpacked(&p->in[input]);
    scales->dtype = dtypes[oj_draw_int(draw, 0, OJ_LENGTH(dtypes) - 1)];
    if (oj_draw_chance(draw, 0.3)) scales->rank = 0;
    int64_t block[OJ_MAX_RANK];
    bool even = true;
    for (int axis = 0; axis < scales->rank; axis++) {
        int64_t size = scales->shape[axis];
        block[axis] = oj_draw_chance(draw, 0.4)   ? oj_max(size, 1)
                      : oj_draw_chance(draw, 0.5) ? 1
                                                  : 1 << oj_draw_int(draw, 1, 7);
        even &= size % block[axis] == 0;
        scales->shape[axis] = oj_ceil_div(size, block[axis]);
    }
    if (!even) oj_set_ints(p, attr, scales->rank, block);
}

static void draw_conversion(oj_problem *p, oj_draw *draw) {
    oj_dtype codes = draw_codes(draw);
    oj_draw_tensor(p, draw, 0, 3);
    oj_set_int(p, OJ_QUANTIZE_TO, p->op->tag == OJ_QUANTIZE ? codes : p->dtype);
    if (p->op->tag == OJ_DEQUANTIZE) p->in[X].dtype = codes;
    draw_scales(p, draw, X, SCALE, OJ_QUANTIZE_BLOCK);
    if (!holds_integers(codes) || oj_draw_chance(draw, 0.4)) return;
    p->in[ZERO_POINT] = p->in[SCALE];
    p->in[ZERO_POINT].dtype = oj_is_packed(codes) ? OJ_U8 : codes;
}

static void draw_product(oj_problem *p, oj_draw *draw) {
    int64_t sizes[3];
    oj_draw_sizes(draw, 3, sizes);
    oj_dtype codes = draw_codes(draw);
    for (int i = A; i <= B; i++) {
        if (i == B && oj_draw_chance(draw, 0.2)) codes = draw_codes(draw);
        p->in[i] =
            oj_desc_make(codes, 2, (int64_t[]){sizes[i], oj_is_packed(codes) ? sizes[2] / 2 : sizes[2]});
    }
    if (p->op->tag == OJ_INT_MATMUL) return;
    oj_set_int(p, OJ_SCALED_TO, p->dtype);
    for (int i = A; i <= B; i++)
        if (oj_draw_chance(draw, 0.9)) draw_scales(p, draw, i, OJ_SCALED_SCALE_A + i, OJ_SCALED_BLOCK_A + i);
    if (oj_draw_chance(draw, 0.3))
        p->in[BIAS] = oj_desc_make((oj_dtype)oj_int(p, OJ_SCALED_TO), 1, &sizes[B]);
}

enum { DATA = OJ_ANY_DTYPE | OJ_NO_GRAD };

#define SCALES(of) "floating, narrow or not; one for each block of " of
#define BLOCK(name, of) \
    { name, "the length of a block along each axis of " of "; default: equal blocks", OJ_ATTR_INTS }
#define TO_FLOATING \
    { "to", "the dtype of y, a floating one", OJ_ATTR_ENUM, "f32", oj_dtype_names, OJ_DTYPE_NAME }
#define BLOCKS                                                                                          \
    " A scale's axes are matched from the last. Along each, the values are cut into as many blocks as " \
    "there "                                                                                            \
    "are scales: a 0-d scale serves the tensor, [N, 1] its rows, and [N, K / 128] groups of 128."

const oj_op oj_ops_quantized[] = {
    {.name = "quantize",
     .summary = "Divide by a scale, and round to a narrow dtype",
     .doc = "y = round(x / scale) + zero_point, kept within the dtype's range, where round gives its nearest "
            "value, ties to even. The quotient may be a product with the reciprocal. NaN is unspecified in a "
            "dtype that has none." BLOCKS,
     OJ_INPUTS({"x", "any shape", OJ_NO_GRAD, -12, 12}, {"scale", SCALES("x"), DATA, 0.125, 2},
               {"zero_point", "integers, in the shape of scale", DATA | OJ_OPTIONAL, 0, 7}),
     OJ_OUTPUTS({"y", "as many values as x, in its shape"}),
     OJ_ATTRS({"to", CODES, OJ_ATTR_ENUM, NULL, oj_dtype_names, OJ_REQUIRED | OJ_DTYPE_NAME},
              BLOCK("block", "x")),
     .tag = OJ_QUANTIZE,
     .shapes = conversion_shapes,
     .draw = draw_conversion},
    {.name = "dequantize",
     .summary = "Multiply narrow values by their scales",
     .doc = "y = (x - zero_point) scale." BLOCKS,
     OJ_INPUTS({"x", CODES, DATA, -128, 255}, {"scale", SCALES("x"), DATA, 0.125, 2},
               {"zero_point", "integers or floating, in the shape of scale", DATA | OJ_OPTIONAL, 0, 15}),
     OJ_OUTPUTS({"y", "as many values as x, in its shape"}),
     OJ_ATTRS(TO_FLOATING, BLOCK("block", "x")),
     .tag = OJ_DEQUANTIZE,
     .shapes = conversion_shapes,
     .draw = draw_conversion},
    {.name = "scaled_matmul",
     .summary = "Product of two narrow matrices with their scales",
     .doc = "y[i, j] is bias[j] plus the sum over k of a[i, k] b[j, k], each times its scale. Sums are in "
            "f32, or for an f64 result in f64. "
            "A scale above 2^60 leaves its results unspecified, and one below 2^-60 may count as 0." BLOCKS,
     OJ_INPUTS({"a", "[M, K] values of " CODES, DATA, -8, 8}, {"b", "[N, K] values, likewise", DATA, -8, 8},
               {"scale_a", SCALES("a"), DATA | OJ_OPTIONAL, 0.125, 2},
               {"scale_b", SCALES("b"), DATA | OJ_OPTIONAL, 0.125, 2},
               {"bias", "[N], floating", DATA | OJ_OPTIONAL, -8, 8}),
     OJ_OUTPUTS({"y", "[M, N]"}),
     OJ_ATTRS(TO_FLOATING, BLOCK("block_a", "a"), BLOCK("block_b", "b")),
     .tag = OJ_SCALED_MATMUL,
     .shapes = scaled_shapes,
     .flops = flops,
     .draw = draw_product},
    {.name = "int_matmul",
     .summary = "Exact product of two matrices of small integers",
     .doc = "y[i, j] is the sum over k of a[i, k] b[j, k], exactly. Unspecified where the terms of one sign "
            "add up to more than i32 holds.",
     OJ_INPUTS({"a", "[M, K] values of i8, u8, i4x2 or u4x2", DATA, -128, 255},
               {"b", "[N, K] values, likewise", DATA, -128, 255}),
     OJ_OUTPUTS({"y", "i32, [M, N]"}),
     .tag = OJ_INT_MATMUL,
     .shapes = integer_shapes,
     .flops = flops,
     .draw = draw_product},
    {0},
};
