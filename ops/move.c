#include "ops/move.h"

#include "ops/draw.h"

#include <inttypes.h>

enum { X = OJ_MOVE_X, SRC = OJ_MOVE_SRC, ATTR = OJ_MOVE_ATTR };

/* ---- Geometry ---- */

static int64_t bound_of(const oj_attr *bound, int64_t size, int64_t unset) {
    if (!bound->is_set) return unset;
    return oj_min(oj_max(bound->ints[0] + (bound->ints[0] < 0 ? size : 0), 0), size);
}

oj_slice oj_slice_of(const oj_problem *p, int input) {
    oj_slice slice = {oj_axis(&p->in[X], oj_int(p, OJ_SLICE_DIM)), .step = 1};
    slice.count = p->in[input].shape[slice.axis];
    if (p->op->tag == OJ_CAT) {
        for (int i = 0; i < input; i++) slice.start += p->in[i].present ? p->in[i].shape[slice.axis] : 0;
    } else if (p->op->tag == OJ_SLICE || input == SRC) {
        int64_t size = p->in[X].shape[slice.axis], end = bound_of(&p->attrs[OJ_SLICE_END], size, size);
        slice.start = bound_of(&p->attrs[OJ_SLICE_START], size, 0);
        slice.count = oj_ceil_div(oj_max(end - slice.start, 0), oj_int(p, OJ_SLICE_STEP));
        slice.step = slice.count > 1 ? oj_int(p, OJ_SLICE_STEP) : 1;
    }
    return slice;
}

oj_roll oj_roll_of(const oj_problem *p) {
    const oj_attr *shifts = &p->attrs[OJ_ROLL_SHIFTS], *dims = &p->attrs[OJ_ROLL_DIMS];
    bool flat = !dims->is_set || dims->count == 0;
    oj_roll roll = {flat ? oj_desc_make(p->in[X].dtype, 1, (int64_t[]){oj_count(&p->in[X])}) : p->in[X]};
    for (int i = 0; i < shifts->count; i++) {
        int axis = flat ? 0 : oj_axis(&p->in[X], dims->ints[i]);
        int64_t size = oj_max(roll.shape.shape[axis], 1);
        roll.shifts[axis] = (shifts->ints[i] % size + size) % size;
    }
    return roll;
}

unsigned oj_flipped_axes(const oj_problem *p) {
    unsigned axes = 0;
    for (int i = 0; i < p->attrs[ATTR].count; i++) axes |= OJ_BIT(oj_axis(&p->in[X], p->attrs[ATTR].ints[i]));
    return axes;
}

static oj_desc with_rank(const oj_desc *x, int rank) {
    oj_desc longer = {true, x->dtype, rank};
    for (int axis = 0, added = rank - x->rank; axis < rank; axis++)
        longer.shape[axis] = axis < added ? 1 : x->shape[axis - added];
    return longer;
}

oj_desc oj_repeated_shape(const oj_problem *p) {
    return with_rank(&p->in[X], p->out[0].rank);
}

/* ---- Shape rules ---- */

static bool expect_values(const oj_problem *p, int fewest, int most, oj_error *error) {
    const oj_attr *list = &p->attrs[ATTR];
    if (list->count >= fewest && list->count <= most) return true;
    return oj_fail(error, "%s has %d values, expected at %s %d (x has rank %d)", list->name, list->count,
                   list->count < fewest ? "least" : "most", list->count < fewest ? fewest : most,
                   p->in[X].rank);
}

static bool same_shape(oj_problem *p, oj_error *error) {
    (void)error;
    p->out[0] = p->in[X];
    return true;
}

static bool reshape_shapes(oj_problem *p, oj_error *error) {
    if (!expect_values(p, 0, OJ_MAX_RANK, error)) return false;
    const oj_attr *shape = &p->attrs[ATTR];
    oj_desc *y = &p->out[0];
    *y = oj_desc_make(p->in[X].dtype, shape->count, shape->ints);
    int open = 0;
    while (open < y->rank && y->shape[open] != -1) open++;
    if (open < y->rank) y->shape[open] = 1;
    int64_t count = oj_count(&p->in[X]);
    bool fits = oj_shape_fits(y) && (open == y->rank || oj_count(y) > 0);
    if (fits && open < y->rank) y->shape[open] = count / oj_count(y);
    return (fits && oj_count(y) == count) ||
           oj_fail(error,
                   "shape is %s, expected sizes whose product is %" PRId64
                   " (x has shape %s); one may be -1 if none is 0",
                   oj_list_text(shape->ints, shape->count).text, count, oj_shape_text(&p->in[X]).text);
}

static bool permute_shapes(oj_problem *p, oj_error *error) {
    const oj_desc *x = &p->in[X];
    if (!expect_values(p, x->rank, x->rank, error) || !oj_expect_axes(p, ATTR, X, error)) return false;
    p->out[0] = *x;
    for (int axis = 0; axis < x->rank; axis++)
        p->out[0].shape[axis] = x->shape[oj_axis(x, p->attrs[ATTR].ints[axis])];
    return true;
}

static bool expect_axis(const oj_problem *p, oj_error *error) {
    return oj_expect_rank(p, X, 1, OJ_MAX_RANK, error) && oj_expect_axes(p, OJ_SLICE_DIM, X, error);
}

static bool slice_shapes(oj_problem *p, oj_error *error) {
    if (!expect_axis(p, error) || !oj_expect_per_axis(p, OJ_SLICE_STEP, 1, 1, error)) return false;
    oj_slice slice = oj_slice_of(p, p->op->tag == OJ_SLICE ? X : SRC);
    oj_desc part = p->in[X];
    part.shape[slice.axis] = slice.count;
    p->out[0] = p->op->tag == OJ_SLICE ? part : p->in[X];
    return p->op->tag == OJ_SLICE ||
           oj_expect_shape(p, SRC, part.rank, part.shape, "that of the slice", error);
}

static bool cat_shapes(oj_problem *p, oj_error *error) {
    if (!expect_axis(p, error)) return false;
    int axis = oj_axis(&p->in[X], oj_int(p, OJ_SLICE_DIM));
    p->out[0] = p->in[X];
    for (int i = 1; i < p->op->input_count; i++) {
        if (!p->in[i].present) continue;
        oj_desc part = p->in[X];
        if (!oj_expect_rank(p, i, part.rank, part.rank, error)) return false;
        part.shape[axis] = p->in[i].shape[axis];
        if (!oj_expect_shape(p, i, part.rank, part.shape, "that of x, but for dim", error)) return false;
        p->out[0].shape[axis] += part.shape[axis];
    }
    return true;
}

static bool flip_shapes(oj_problem *p, oj_error *error) {
    return oj_expect_axes(p, ATTR, X, error) && same_shape(p, error);
}

static bool roll_shapes(oj_problem *p, oj_error *error) {
    const oj_attr *dims = &p->attrs[OJ_ROLL_DIMS];
    int axes = dims->is_set ? dims->count : 0;
    if (p->attrs[OJ_ROLL_SHIFTS].count != oj_max(axes, 1))
        return oj_fail(error, "shifts has %d values, expected one for each of dims, or one without them",
                       p->attrs[OJ_ROLL_SHIFTS].count);
    return (axes == 0 ||
            (oj_expect_rank(p, X, 1, OJ_MAX_RANK, error) && oj_expect_axes(p, OJ_ROLL_DIMS, X, error))) &&
           same_shape(p, error);
}

static bool expand_shapes(oj_problem *p, oj_error *error) {
    if (!expect_values(p, p->in[X].rank, OJ_MAX_RANK, error)) return false;
    oj_desc *y = &p->out[0];
    *y = with_rank(&p->in[X], p->attrs[ATTR].count);
    for (int axis = 0; axis < y->rank; axis++) {
        int64_t size = p->attrs[ATTR].ints[axis];
        if (size == -1 && axis >= y->rank - p->in[X].rank) continue;
        if (y->shape[axis] != 1 && size != y->shape[axis])
            return oj_fail(error, "shape is %" PRId64 " on axis %d, expected -1 or %" PRId64 " like x", size,
                           axis, y->shape[axis]);
        y->shape[axis] = size;
    }
    return true;
}

static bool repeat_shapes(oj_problem *p, oj_error *error) {
    const oj_attr *repeats = &p->attrs[ATTR];
    if (!expect_values(p, p->in[X].rank, OJ_MAX_RANK, error) ||
        !oj_expect_per_axis(p, ATTR, repeats->count, 0, error))
        return false;
    oj_desc *y = &p->out[0];
    *y = with_rank(&p->in[X], repeats->count);
    for (int axis = 0; axis < y->rank; axis++)
        if (__builtin_mul_overflow(y->shape[axis], repeats->ints[axis], &y->shape[axis]))
            y->shape[axis] = INT64_MAX;
    return true;
}

static bool triangle_shapes(oj_problem *p, oj_error *error) {
    if (p->in[X].dtype == OJ_E8M0 || oj_is_packed(p->in[X].dtype))
        return oj_fail(error, "x is %s, expected a dtype whose element is one value and may be 0",
                       oj_dtype_names[p->in[X].dtype]);
    return oj_expect_rank(p, X, 2, OJ_MAX_RANK, error) && same_shape(p, error);
}

static int64_t copies(const oj_problem *p) {
    return oj_count(&p->out[0]) / oj_max(oj_count(&p->in[X]), 1);
}

/* ---- Draws ---- */

static void draw_any(oj_problem *p, oj_draw *draw) {
    oj_draw_tensor(p, draw, 0, 4);
}

/* x and y both merge some neighbours among the same factors. */
static void draw_reshape(oj_problem *p, oj_draw *draw) {
    int64_t factors[5], shapes[2][5];
    int count = (int)oj_draw_int(draw, 0, 5), ranks[2] = {0};
    oj_draw_sizes(draw, count, factors);
    for (int side = 0; side < 2; side++)
        for (int k = 0; k < count; k++) {
            if (k == 0 || oj_draw_chance(draw, 0.6)) shapes[side][ranks[side]++] = 1;
            shapes[side][ranks[side] - 1] *= factors[k];
        }
    if (count > 0 && oj_draw_chance(draw, 0.4)) shapes[1][oj_draw_int(draw, 0, ranks[1] - 1)] = -1;
    oj_draw_input(p, draw, X, ranks[0], shapes[0]);
    oj_set_ints(p, ATTR, ranks[1], shapes[1]);
}

/* Sets the attribute to the first `count` of the axes in a random order. */
static void draw_axes(oj_problem *p, oj_draw *draw, int attr, int count) {
    int64_t axes[OJ_MAX_RANK] = {0};
    for (int rank = p->in[X].rank, i = 0; i < rank; i++) {
        int64_t place = oj_draw_int(draw, 0, i);
        axes[i] = axes[place];
        axes[place] = oj_draw_chance(draw, 0.3) ? i - rank : i;
    }
    oj_set_ints(p, attr, count, axes);
}

static void draw_permute(oj_problem *p, oj_draw *draw) {
    draw_axes(p, draw, ATTR, oj_draw_tensor(p, draw, 0, oj_draw_chance(draw, 0.2) ? OJ_MAX_RANK : 4)->rank);
}

static void draw_flip(oj_problem *p, oj_draw *draw) {
    int rank = oj_draw_tensor(p, draw, 1, 4)->rank;
    draw_axes(p, draw, ATTR, (int)oj_draw_int(draw, 1, rank));
}

static void draw_roll(oj_problem *p, oj_draw *draw) {
    const oj_desc *x = oj_draw_tensor(p, draw, 0, 4);
    int64_t shifts[OJ_MAX_RANK], reach = oj_draw_chance(draw, 0.5) ? 3 : 2 * oj_count(x);
    int axes = (int)oj_draw_int(draw, 0, x->rank), count = (int)oj_max(axes, 1);
    for (int i = 0; i < count; i++) shifts[i] = oj_draw_int(draw, -reach, reach);
    oj_set_ints(p, OJ_ROLL_SHIFTS, count, shifts);
    if (axes > 0) draw_axes(p, draw, OJ_ROLL_DIMS, axes);
}

static void draw_slice(oj_problem *p, oj_draw *draw) {
    oj_desc part = *oj_draw_tensor(p, draw, 1, 4);
    oj_set_int(p, OJ_SLICE_DIM, oj_draw_axis(draw, part.rank));
    int64_t *size = &part.shape[oj_axis(&part, oj_int(p, OJ_SLICE_DIM))];
    if (oj_draw_chance(draw, 0.7)) oj_set_int(p, OJ_SLICE_START, oj_draw_int(draw, -*size - 1, *size / 2));
    if (oj_draw_chance(draw, 0.6)) oj_set_int(p, OJ_SLICE_END, oj_draw_int(draw, -*size / 2, *size + 1));
    if (oj_draw_chance(draw, 0.5)) oj_set_int(p, OJ_SLICE_STEP, oj_draw_int(draw, 2, 5));
    if (p->op->tag == OJ_SLICE) return;
    *size = oj_slice_of(p, SRC).count;
    oj_draw_input(p, draw, SRC, part.rank, part.shape);
}

static void draw_cat(oj_problem *p, oj_draw *draw) {
    oj_desc part = *oj_draw_tensor(p, draw, 1, 4);
    oj_set_int(p, OJ_SLICE_DIM, oj_draw_axis(draw, part.rank));
    int64_t *size = &part.shape[oj_axis(&part, oj_int(p, OJ_SLICE_DIM))], longest = *size + 1;
    for (int i = (int)oj_draw_int(draw, 1, p->op->input_count - 1); i > 0; i--) {
        *size = oj_draw_int(draw, 0, longest);
        oj_draw_input(p, draw, i, part.rank, part.shape);
    }
}

static void draw_expand(oj_problem *p, oj_draw *draw) {
    int64_t y[OJ_MAX_RANK], x[OJ_MAX_RANK];
    int rank = (int)oj_draw_int(draw, 0, 5),
        added = oj_draw_chance(draw, 0.4) ? (int)oj_draw_int(draw, 0, rank) : 0;
    oj_draw_sizes(draw, rank, y);
    for (int axis = added; axis < rank; axis++) {
        x[axis] = oj_draw_chance(draw, 0.4) ? 1 : y[axis];
        if (x[axis] == y[axis] && oj_draw_chance(draw, 0.3)) y[axis] = -1;
    }
    oj_draw_input(p, draw, X, rank - added, x + added);
    oj_set_ints(p, ATTR, rank, y);
}

static void draw_repeat(oj_problem *p, oj_draw *draw) {
    int64_t sizes[OJ_MAX_RANK];
    int axes = (int)oj_draw_int(draw, 1, 4), rank = (int)oj_draw_int(draw, axes - 1, axes);
    oj_draw_sizes(draw, axes + rank, sizes);
    oj_draw_input(p, draw, X, rank, sizes + axes);
    oj_set_ints(p, ATTR, axes, sizes);
}

static void draw_triangle(oj_problem *p, oj_draw *draw) {
    const oj_desc *x = oj_draw_tensor(p, draw, 2, 4);
    int64_t rows = x->shape[x->rank - 2], columns = x->shape[x->rank - 1];
    oj_set_int(p, ATTR,
               oj_draw_chance(draw, 0.5) ? oj_draw_int(draw, -1, 1)
                                         : oj_draw_int(draw, -rows - 1, columns + 1));
}

/* ---- The table ---- */

#define ONE_INPUT(x_doc, y_doc) \
    OJ_INPUTS({"x", x_doc, OJ_SAME_DTYPE | OJ_MOVED | OJ_HOMOGENEOUS}), OJ_OUTPUTS({"y", y_doc})
#define LIST(name, doc) \
    { name, doc, OJ_ATTR_INTS, .flags = OJ_REQUIRED }
#define PART(name) \
    { name, "the shape of x, but for dim", OJ_SAME_DTYPE | OJ_OPTIONAL }
#define SLICE_ATTRS                                                                  \
    OJ_ATTRS({"dim", "the axis", OJ_ATTR_INT, "0"},                                  \
             {"start", "the first position; default: 0", OJ_ATTR_INT},               \
             {"end", "the position to stop before; default: the size", OJ_ATTR_INT}, \
             {"step", "at least 1", OJ_ATTR_INT, "1"})
#define TRIANGLE(side)                                                                     \
    .doc = "y[..., i, j] is x[..., i, j] where j - i is at " side                          \
           " `diagonal`, and 0 elsewhere, even in place of a NaN.",                        \
    ONE_INPUT("[..., rows, columns]", "the shape of x"),                                   \
    OJ_ATTRS({"diagonal", "0 is the main one, and 1 the one above it", OJ_ATTR_INT, "0"}), \
    .shapes = triangle_shapes, .draw = draw_triangle

const oj_op oj_ops_move[] = {
    {.name = "reshape",
     .summary = "The same elements in another shape",
     .doc = "y has the elements of x, in row-major order.",
     ONE_INPUT("any shape", "of the given shape"),
     OJ_ATTRS(LIST("shape", "the sizes of y; one may be -1, for what the others leave")),
     .tag = OJ_RESHAPE,
     .shapes = reshape_shapes,
     .draw = draw_reshape},
    {.name = "stop_gradient",
     .summary = "A copy through which no gradient flows",
     .doc = "y = x.",
     OJ_INPUTS({"x", "any shape", OJ_SAME_DTYPE | OJ_MOVED | OJ_NO_GRAD}),
     OJ_OUTPUTS({"y", "the shape of x"}),
     .tag = OJ_RESHAPE,
     .shapes = same_shape,
     .draw = draw_any},
    {.name = "permute",
     .summary = "Reorder the axes",
     .doc = "Axis i of y is axis dims[i] of x.",
     ONE_INPUT("any shape", "the sizes of x, in the order of dims"),
     OJ_ATTRS(LIST("dims", "each axis of x once")),
     .tag = OJ_PERMUTE,
     .shapes = permute_shapes,
     .draw = draw_permute},
    {.name = "slice",
     .summary = "Evenly spaced positions along an axis",
     .doc = "y = x[start:end:step] along `dim`. As in Python, a negative bound counts from the end, and both "
            "are "
            "then kept within the axis.",
     ONE_INPUT("at least one axis", "the shape of x, with the number of positions along dim"),
     SLICE_ATTRS,
     .tag = OJ_SLICE,
     .shapes = slice_shapes,
     .draw = draw_slice},
    {.name = "slice_scatter",
     .summary = "Write into a slice",
     .doc = "y is x, but y[start:end:step] = src along `dim`. The bounds are read as in `slice`.",
     OJ_INPUTS({"x", "at least one axis", OJ_SAME_DTYPE | OJ_MOVED},
               {"src", "the shape of the slice", OJ_SAME_DTYPE}),
     OJ_OUTPUTS({"y", "the shape of x"}),
     SLICE_ATTRS,
     .tag = OJ_SLICE_SCATTER,
     .shapes = slice_shapes,
     .draw = draw_slice},
    {.name = "cat",
     .summary = "Join tensors along an axis",
     .doc = "y holds the inputs that are present, one after another along `dim`. For more than six, join the "
            "joined.",
     OJ_INPUTS({"x", "at least one axis", OJ_SAME_DTYPE | OJ_MOVED}, PART("x1"), PART("x2"), PART("x3"),
               PART("x4"), PART("x5")),
     OJ_OUTPUTS({"y", "the shape of x, with the sum of the inputs' sizes along dim"}),
     OJ_ATTRS({"dim", "the axis", OJ_ATTR_INT, "0"}),
     .tag = OJ_CAT,
     .shapes = cat_shapes,
     .draw = draw_cat},
    {.name = "flip",
     .summary = "Reverse axes",
     .doc = "Along each axis in `dims`, of size n, y[i] = x[n - 1 - i].",
     ONE_INPUT("any shape", "the shape of x"),
     OJ_ATTRS(LIST("dims", "the axes to reverse")),
     .tag = OJ_FLIP,
     .shapes = flip_shapes,
     .draw = draw_flip},
    {.name = "roll",
     .summary = "Shift axes in a circle",
     .doc = "Along each axis in `dims`, of size n, y[(i + shift) mod n] = x[i].",
     ONE_INPUT("any shape", "the shape of x"),
     OJ_ATTRS(LIST("shifts", "one for each of dims"),
              {"dims", "the axes; unset or empty: all of x, in row-major order", OJ_ATTR_INTS}),
     .tag = OJ_ROLL,
     .shapes = roll_shapes,
     .draw = draw_roll},
    {.name = "expand",
     .summary = "Broadcast to a shape",
     .doc = "Axes of size 1, and new leading ones, are repeated. The gradient of an element is the sum over "
            "its copies.",
     OJ_INPUTS({"x", "any shape", OJ_SAME_DTYPE | OJ_MOVED | OJ_HOMOGENEOUS | OJ_FACTOR}),
     OJ_OUTPUTS({"y", "of the given shape"}),
     OJ_ATTRS(LIST("shape", "the sizes of y; -1 keeps a size of x")),
     .tag = OJ_REPEAT,
     .shapes = expand_shapes,
     .fan_in = copies,
     .draw = draw_expand},
    {.name = "repeat",
     .summary = "Tile along each axis",
     .doc = "Along an axis of size n, y[i] = x[i mod n]. With more repeats than axes, x first gets leading "
            "axes of "
            "size 1. The gradient of an element is the sum over its copies.",
     OJ_INPUTS({"x", "any shape", OJ_SAME_DTYPE | OJ_MOVED | OJ_HOMOGENEOUS | OJ_FACTOR}),
     OJ_OUTPUTS({"y", "each size of x times its repeats"}),
     OJ_ATTRS(LIST("repeats", "how often each axis is laid out")),
     .tag = OJ_REPEAT,
     .shapes = repeat_shapes,
     .fan_in = copies,
     .draw = draw_repeat},
    {.name = "tril", .summary = "Lower triangle of each matrix", .tag = OJ_TRIL, TRIANGLE("most")},
    {.name = "triu", .summary = "Upper triangle of each matrix", .tag = OJ_TRIU, TRIANGLE("least")},
    {0},
};
