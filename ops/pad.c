#include "ops/pad.h"

#include "ops/draw.h"

#include <inttypes.h>

enum { X = OJ_PAD_X };

static const char *const modes[] = {"constant", "reflect", "replicate", "circular", NULL};

static oj_padded_axis axis_from_end(const oj_problem *p, int64_t k) {
    const oj_attr *pad = &p->attrs[OJ_PAD_PAD];
    int64_t in = p->in[X].shape[p->in[X].rank - 1 - k];
    if (2 * k >= pad->count) return (oj_padded_axis){in, in, 0, 0};
    return (oj_padded_axis){in, in + pad->ints[2 * k] + pad->ints[2 * k + 1], pad->ints[2 * k],
                            pad->ints[2 * k + 1]};
}

oj_padding oj_padding_of(const oj_problem *p) {
    oj_padding g = {.axes = {{1, 1, 0, 0}},
                    .mode = (oj_pad_mode)oj_int(p, OJ_PAD_MODE),
                    .value = oj_float(p, OJ_PAD_VALUE)};
    bool was_plain = false;
    for (int k = 0; k < p->in[X].rank; k++) {
        oj_padded_axis a = axis_from_end(p, k);
        bool plain = a.before == 0 && a.after == 0;
        if (plain && was_plain) a.in = a.out = a.in * g.axes[--g.rank].in;
        g.axes[g.rank++] = a;
        was_plain = plain;
    }
    g.rank = (int)oj_max(g.rank, 1);
    return g;
}

static bool check_axis(oj_padded_axis a, int axis, oj_pad_mode mode, oj_error *error) {
    int64_t kept = a.in + oj_min(a.before, 0) + oj_min(a.after, 0), least = mode != OJ_PAD_CONSTANT;
    if (kept < least)
        return oj_fail(error,
                       "pad leaves %" PRId64 " of the %" PRId64
                       " elements on axis %d, expected at least %" PRId64 " (mode is %s)",
                       kept, a.in, axis, least, modes[mode]);
    int64_t most = mode == OJ_PAD_REFLECT ? a.in - 1 : mode == OJ_PAD_CIRCULAR ? kept : INT64_MAX;
    if (oj_max(a.before, a.after) > most)
        return oj_fail(error,
                       "pad is %" PRId64 " on axis %d of size %" PRId64 ", expected at most %" PRId64
                       " (mode is %s)",
                       oj_max(a.before, a.after), axis, a.in, most, modes[mode]);
    return true;
}

static bool check_value(const oj_problem *p, oj_error *error) {
    const oj_dtype_info *info = &oj_dtypes[p->in[X].dtype];
    double value = oj_float(p, OJ_PAD_VALUE);
    return oj_is_floating(p->in[X].dtype) ||
           (value == floor(value) && value >= info->lowest && value <= info->highest) ||
           oj_fail(error, "value is %g, expected a whole number that %s holds", value, info->name);
}

static bool shapes(oj_problem *p, oj_error *error) {
    oj_pad_mode mode = (oj_pad_mode)oj_int(p, OJ_PAD_MODE);
    int values = p->attrs[OJ_PAD_PAD].count, axes = values / 2, rank = p->in[X].rank;
    if (values % 2 != 0 || axes > rank)
        return oj_fail(error, "pad has %d values, expected a pair for each of at most %d axes", values, rank);
    if (mode != OJ_PAD_CONSTANT && (axes < 1 || axes > 3 || rank - axes < 1 || rank - axes > 2))
        return oj_fail(error,
                       "pad covers %d of the %d axes of x, expected 1 to 3 with 1 or 2 left (mode is %s)",
                       axes, rank, modes[mode]);
    if (mode != OJ_PAD_CONSTANT && oj_float(p, OJ_PAD_VALUE) != 0)
        return oj_fail(error, "value is %g, expected none (mode is %s)", oj_float(p, OJ_PAD_VALUE),
                       modes[mode]);
    if (!check_value(p, error)) return false;
    p->out[0] = p->in[X];
    for (int k = 0; k < axes; k++) {
        oj_padded_axis a = axis_from_end(p, k);
        if (!check_axis(a, rank - 1 - k, mode, error)) return false;
        p->out[0].shape[rank - 1 - k] = a.out;
    }
    return true;
}

static int64_t fan_in(const oj_problem *p) {
    oj_padding g = oj_padding_of(p);
    int64_t terms = 1;
    for (int k = 0; k < g.rank && g.mode != OJ_PAD_CONSTANT; k++) {
        int64_t before = oj_max(g.axes[k].before, 0), after = oj_max(g.axes[k].after, 0);
        terms *= g.mode == OJ_PAD_REPLICATE ? 1 + before + after : 1 + (before > 0) + (after > 0);
    }
    return terms;
}

static void draw_call(oj_problem *p, oj_draw *draw) {
    static const double values[] = {0, 1, -2.5, 0.1, -INFINITY};
    oj_pad_mode mode = (oj_pad_mode)oj_int(p, OJ_PAD_MODE);
    int axes = (int)oj_draw_int(draw, 1, 3), rank = axes + (int)oj_draw_int(draw, mode != OJ_PAD_CONSTANT, 2);
    int64_t shape[5], pad[6];
    oj_draw_sizes(draw, rank, shape);
    for (int i = 0; i < 2 * axes; i++) {
        int64_t size = shape[rank - 1 - i / 2];
        int64_t most = mode == OJ_PAD_REFLECT ? size - 1 : mode == OJ_PAD_CIRCULAR ? size : size + 2;
        pad[i] = oj_draw_chance(draw, 0.15)
                     ? -oj_draw_int(draw, 0, size / 2)
                     : oj_draw_int(draw, 0, oj_draw_chance(draw, 0.3) ? most : oj_min(most, 3));
    }
    oj_set_ints(p, OJ_PAD_PAD, 2 * axes, pad);
    if (mode == OJ_PAD_CONSTANT)
        oj_set_float(p, OJ_PAD_VALUE, oj_draw_among(draw, OJ_LENGTH(values), values));
    oj_draw_input(p, draw, X, rank, shape);
}

const oj_op oj_ops_pad[] = {
    {.name = "pad",
     .summary = "Extends or crops the last axes.",
     .doc =
         "Beyond its ends an axis continues with value (constant), with its mirror image about the outermost "
         "element (reflect, by less than its size), with that element (replicate), or with its other end "
         "(circular, at most once round). A negative amount crops; circular then wraps what is left.\n\n"
         "All modes but constant pad one to three axes and leave one or two. Unspecified: the padding of a "
         "finite value beyond the dtype's range.",
     OJ_INPUTS({"x", "any shape", OJ_SAME_DTYPE | OJ_FACTOR}),
     OJ_OUTPUTS({"y", "x with each padded axis longer by its two amounts"}),
     OJ_ATTRS({"pad", "the amounts before and after each axis, from the last axis backwards", OJ_ATTR_INTS,
               .flags = OJ_REQUIRED},
              {"mode", "what the new elements are", OJ_ATTR_ENUM, "constant", modes},
              {"value", "the new elements of mode constant", OJ_ATTR_FLOAT, "0"}),
     .shapes = shapes,
     .fan_in = fan_in,
     .draw = draw_call},
    {0},
};
