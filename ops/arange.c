#include "ops/arange.h"

#include "ops/draw.h"

static bool shapes(oj_problem *p, oj_error *error) {
    const oj_dtype dtype = (oj_dtype)oj_int(p, OJ_ARANGE_DTYPE);
    const oj_dtype_info *info = &oj_dtypes[dtype];
    double start = oj_float(p, OJ_ARANGE_START), end = oj_float(p, OJ_ARANGE_END),
           step = oj_float(p, OJ_ARANGE_STEP);
    double steps = (end - start) / step, count = ceil(steps),
           last = count > 0 ? start + (count - 1) * step : start;
    if (dtype == OJ_BOOL || oj_is_coded(dtype))
        return oj_fail(error, "dtype is %s, expected a numeric one that is not narrow or packed", info->name);
    if (!(steps >= 0 && count <= (double)OJ_MAX_ELEMENTS) || isinf(step))
        return oj_fail(error, "step is %g, expected one that leads from %g to %g in at most 2^40 steps", step,
                       start, end);
    if (!oj_is_floating(dtype) && (start != floor(start) || end != floor(end) || step != floor(step) ||
                                   fmax(fabs(start), fabs(end)) > 0x1p52))
        return oj_fail(error,
                       "start, end and step are %g, %g and %g, expected whole numbers within 2^52 for %s",
                       start, end, step, info->name);
    if (fmin(start, last) < info->lowest || fmax(start, last) > info->highest)
        return oj_fail(error, "the values go from %g to %g, expected %g to %g for %s", start, last,
                       info->lowest, info->highest, info->name);
    if (oj_is_floating(dtype)) p->dtype = dtype;
    p->out[0] = oj_desc_make(dtype, 1, (int64_t[]){(int64_t)count});
    return true;
}

static void draw_call(oj_problem *p, oj_draw *draw) {
    static const double steps[] = {1, 1, 2, -1, -3, 0.1, 0.25, -1e-3},
                        starts[] = {0, 0, 1, -7, 200, 0.3, 1e4};
    int64_t count;
    oj_draw_sizes(draw, 1, &count);
    double start = oj_draw_among(draw, OJ_LENGTH(starts), starts),
           step = oj_draw_among(draw, OJ_LENGTH(steps), steps);
    if (oj_is_floating((oj_dtype)oj_int(p, OJ_ARANGE_DTYPE))) oj_set_int(p, OJ_ARANGE_DTYPE, p->dtype);
    oj_set_float(p, OJ_ARANGE_START, start);
    oj_set_float(p, OJ_ARANGE_STEP, step);
    oj_set_float(p, OJ_ARANGE_END, start + step * ((double)count - (oj_draw_chance(draw, 0.3) ? 0.5 : 0)));
}

const oj_op oj_ops_arange[] = {
    {.name = "arange",
     .summary = "Evenly spaced values",
     .doc = "y[i] = start + i step, for the ceil((end - start) / step) values before `end`. That count is "
            "taken in "
            "f64. An integer dtype needs whole numbers, and every dtype must hold the values.",
     OJ_OUTPUTS({"y", "one axis"}),
     OJ_ATTRS(
         {"start", "the first value", OJ_ATTR_FLOAT, "0"},
         {"end", "the value to stop before", OJ_ATTR_FLOAT, .flags = OJ_REQUIRED},
         {"step", "from one value to the next", OJ_ATTR_FLOAT, "1"},
         {"dtype", "of y; not bool, narrow or packed", OJ_ATTR_ENUM, "i64", oj_dtype_names, OJ_DTYPE_NAME}),
     .shapes = shapes,
     .draw = draw_call},
    {0},
};
