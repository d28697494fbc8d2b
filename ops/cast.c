#include "ops/cast.h"

#include "ops/draw.h"
#include "ops/scaling.h"

static bool cast_shapes(oj_problem *p, oj_error *error) {
    oj_dtype to = (oj_dtype)oj_int(p, OJ_CAST_TO);
    if (oj_flag(p, OJ_CAST_SATURATE) && (oj_dtypes[to].bytes > 1 || to == OJ_BOOL))
        return oj_fail(error, "to is %s, expected a dtype of 8 bits or fewer with saturate",
                       oj_dtype_names[to]);
    return oj_convert_shape(p, to, error);
}

static bool bitcast_shapes(oj_problem *p, oj_error *error) {
    const oj_dtype_info *from = &oj_dtypes[p->in[OJ_CAST_X].dtype], *to = &oj_dtypes[oj_int(p, OJ_CAST_TO)];
    if (from->bytes != to->bytes || to->kind == OJ_TRUTH)
        return oj_fail(error, "to is %s, expected a dtype of %zu bytes like %s, and not bool", to->name,
                       from->bytes, from->name);
    p->out[0] = p->in[OJ_CAST_X];
    p->out[0].dtype = (oj_dtype)oj_int(p, OJ_CAST_TO);
    return true;
}

static bool fill_shapes(oj_problem *p, oj_error *error) {
    const oj_attr *shape = &p->attrs[OJ_FILL_SHAPE];
    oj_dtype to = p->attrs[OJ_FILL_DTYPE].is_set ? (oj_dtype)oj_int(p, OJ_FILL_DTYPE) : p->dtype;
    const oj_dtype_info *dtype = &oj_dtypes[to];
    double value = oj_float(p, OJ_FILL_VALUE);
    if (shape->count > OJ_MAX_RANK)
        return oj_fail(error, "shape has %d axes, expected at most %d", shape->count, OJ_MAX_RANK);
    if (oj_is_coded(to))
        return oj_fail(error, "dtype is %s, expected one that is not narrow or packed; cast to it",
                       dtype->name);
    if (!oj_is_floating(to) && !(value == floor(value) && value >= dtype->lowest && value <= dtype->highest))
        return oj_fail(error, "value is %.17g, expected a whole number that %s holds", value, dtype->name);
    if (oj_is_floating(to) && isfinite(value) && fabs(value) > dtype->highest)
        return oj_fail(error, "value is %.9g, expected at most %.9g in size for %s", value, dtype->highest,
                       dtype->name);
    p->out[0] = oj_desc_make(to, shape->count, shape->ints);
    return true;
}

static int draw_shape(oj_draw *draw, int64_t *shape) {
    int rank = (int)oj_draw_int(draw, 0, 4);
    oj_draw_sizes(draw, rank, shape);
    return rank;
}

static void draw_cast(oj_problem *p, oj_draw *draw) {
    int64_t shape[OJ_MAX_RANK];
    oj_draw_input(p, draw, OJ_CAST_X, draw_shape(draw, shape), shape);
    if (oj_draw_chance(draw, 0.25))
        p->in[OJ_CAST_X].dtype = (oj_dtype)oj_draw_int(draw, OJ_I32, OJ_DTYPE_COUNT - 1);
    if (oj_draw_chance(draw, 0.5)) oj_set_int(p, OJ_CAST_TO, oj_draw_int(draw, OJ_F32, OJ_BOOL));
}

static void draw_fill(oj_problem *p, oj_draw *draw) {
    static const double values[] = {0, 1, 0.1, -2.7, 1e-7, 1e-40, 65504, 1e30, INFINITY, -INFINITY, NAN};
    int64_t shape[OJ_MAX_RANK];
    oj_set_ints(p, OJ_FILL_SHAPE, draw_shape(draw, shape), shape);
    oj_set_float(p, OJ_FILL_VALUE, oj_draw_among(draw, OJ_LENGTH(values), values));
    p->attrs[OJ_FILL_DTYPE].is_set &= oj_draw_chance(draw, 0.3);
}

const oj_op oj_ops_cast[] = {
    {.name = "cast",
     .summary = "Convert to another dtype",
     .doc = "To a floating dtype: the nearest value, ties to even, subnormals included; from f64, i32 or i64 "
            "to a half type it may round through f32. To an integer: toward zero. To bool: whether x is not "
            "0. A value outside the target's range is unspecified, as is NaN as an integer. Between floating "
            "dtypes, the gradient is the upstream one, cast back. To a narrow floating dtype: the nearest "
            "value, perhaps by way of f32. Beyond its range e5m2 "
            "gives an infinity, e4m3fn and e8m0 give NaN, and e2m1 its largest. In e8m0 a tie goes up, 0 "
            "gives the least, and a negative x is unspecified.",
     OJ_INPUTS({"x", "any shape and dtype", OJ_ANY_DTYPE, 0, 200}),
     OJ_OUTPUTS({"y", "as many values as x, in its shape"}),
     OJ_ATTRS({"to", "the dtype of y", OJ_ATTR_ENUM, NULL, oj_dtype_names, OJ_REQUIRED | OJ_DTYPE_NAME},
              {"saturate",
               "whatever lies beyond the range, infinities too, goes to its end; for 8 bits or fewer",
               OJ_ATTR_BOOL, "false", .flags = OJ_ADDED}),
     .shapes = cast_shapes,
     .draw = draw_cast},
    {.name = "bitcast",
     .summary = "Read the same bits as another dtype",
     .doc = "y has the bits of x, as from PyTorch's view(dtype). Unspecified where x is NaN. It has no "
            "gradient.",
     OJ_INPUTS({"x", "any shape and dtype", OJ_ANY_DTYPE | OJ_NO_GRAD}),
     OJ_OUTPUTS({"y", "the shape of x"}),
     OJ_ATTRS({"to", "the dtype of y, as wide as that of x", OJ_ATTR_ENUM, NULL, oj_dtype_names,
               OJ_REQUIRED | OJ_DTYPE_NAME}),
     .shapes = bitcast_shapes,
     .draw = draw_cast},
    {.name = "fill",
     .summary = "A tensor of one value",
     .doc = "Every element is the value, rounded to the dtype as a cast from f64 would.",
     OJ_OUTPUTS({"y", "of the given shape"}),
     OJ_ATTRS({"shape", "the sizes of y", OJ_ATTR_INTS, .flags = OJ_REQUIRED},
              {"value", "within the dtype's range, infinite or NaN", OJ_ATTR_FLOAT, .flags = OJ_REQUIRED},
              {"dtype", "of y; by default the case's", OJ_ATTR_ENUM, NULL, oj_dtype_names,
               OJ_DTYPE_NAME | OJ_ADDED}),
     .shapes = fill_shapes,
     .draw = draw_fill},
    {0},
};
