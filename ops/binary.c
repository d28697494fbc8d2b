#include "ops/binary.h"

#include "ops/draw.h"
#include "ops/rules.h"

static bool shapes(oj_problem *p, oj_error *error) {
    const oj_desc *a = &p->in[OJ_BINARY_A], *b = &p->in[OJ_BINARY_B];
    return oj_broadcast(a, b, &p->out[0]) ||
           oj_fail(error, "a has shape %s and b has %s; counted from the last axis, sizes must be equal or 1",
                   oj_shape_text(a).text, oj_shape_text(b).text);
}

/* A gradient sums over the axes along which its operand was broadcast. */
static int64_t fan_in(const oj_problem *p) {
    int64_t smaller = oj_min(oj_count(&p->in[OJ_BINARY_A]), oj_count(&p->in[OJ_BINARY_B]));
    return oj_max(oj_count(&p->out[0]) / oj_max(smaller, 1), 2);
}

static void draw_operand(oj_problem *p, oj_draw *draw, int input, int rank, const int64_t *sizes) {
    bool whole = oj_draw_chance(draw, 0.5);
    int dropped = whole || oj_draw_chance(draw, 0.5) ? 0 : (int)oj_draw_int(draw, 0, rank);
    int64_t shape[OJ_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = whole || oj_draw_chance(draw, 0.5) ? sizes[axis] : 1;
    oj_draw_input(p, draw, input, rank - dropped, shape + dropped);
}

static void draw_call(oj_problem *p, oj_draw *draw) {
    int64_t sizes[OJ_MAX_RANK];
    int rank = (int)oj_draw_int(draw, 0, oj_draw_chance(draw, 0.1) ? OJ_MAX_RANK : 4);
    oj_draw_sizes(draw, rank, sizes);
    draw_operand(p, draw, OJ_BINARY_A, rank, sizes);
    draw_operand(p, draw, OJ_BINARY_B, rank, sizes);
}

#define BINARY(function, y_flags)                                                                          \
    .tag = (function), OJ_OUTPUTS({"y", "the shapes of a and b, broadcast", (y_flags)}), .shapes = shapes, \
    .fan_in = fan_in, .draw = draw_call

#define OPERANDS(flags) OJ_INPUTS({"a", "any shape", (flags)}, {"b", "broadcasts against a", (flags)})

#define BROADCASTS                                                                                      \
    " Shapes are matched from the last axis, and an axis that is missing or has size 1 is repeated. A " \
    "gradient is summed over the axes along which its operand was repeated."

const oj_op oj_ops_binary[] = {
    {.name = "add",
     .summary = "Add two tensors",
     .doc = "y = a + b, correctly rounded." BROADCASTS,
     OPERANDS(OJ_FACTOR),
     BINARY(OJ_ADD, 0)},
    {.name = "sub",
     .summary = "Subtract two tensors",
     .doc = "y = a - b, correctly rounded." BROADCASTS,
     OPERANDS(OJ_FACTOR),
     BINARY(OJ_SUB, 0)},
    {.name = "mul",
     .summary = "Multiply two tensors, element by element",
     .doc = "y = a b, correctly rounded." BROADCASTS,
     OPERANDS(OJ_KEPT | OJ_HOMOGENEOUS | OJ_FACTOR),
     BINARY(OJ_MUL, 0)},
    {.name = "div",
     .summary = "Divide two tensors, element by element",
     .doc = "y = a / b. Division by 0 gives an infinity, or NaN for 0 / 0." BROADCASTS
            " The gradients at a NaN are unspecified.",
     OJ_INPUTS({"a", "the dividend, any shape", OJ_KEPT | OJ_HOMOGENEOUS},
               {"b", "the divisor; broadcasts against a", OJ_KEPT, 0.25, 2}),
     BINARY(OJ_DIV, 0)},
    {.name = "pow",
     .summary = "Raise to a power, element by element",
     .doc = "y = a^b, with the special cases of C's pow: a^0 and 1^b are 1 even beside a NaN, and a negative "
            "a needs a whole b or gives NaN." BROADCASTS
            " The gradient of a is 0 where b is 0, and that of b is 0 where a is 0 and b >= 0. Unspecified: "
            "the gradient of b at a negative a, and both at a NaN or an infinity.",
     OJ_INPUTS({"a", "the base, any shape", OJ_KEPT, 0.25, 3},
               {"b", "the exponent; broadcasts against a", OJ_KEPT, -2, 2}),
     BINARY(OJ_POW, OJ_KEPT)},
    {0},
};
