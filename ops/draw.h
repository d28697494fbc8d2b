/* Random choices for an operator's `draw` hook, which the fuzzer and the property tests call.
 *
 * On entry the problem has its dtype, and random values for booleans and enumerations, which the
 * hook may overrule. It sets the inputs and the other attributes. A draw that oj_infer rejects is
 * thrown away, so a hook needs to be right most of the time, not always. */
#ifndef OJ_OPS_DRAW_H
#define OJ_OPS_DRAW_H

#include "ops/op.h"

struct oj_draw {
    uint64_t key, counter;
    int64_t budget;    /* what is left of the product that the sizes may reach */
    int64_t long_axis; /* unless 0, one axis gets this size where the budget allows, and the others little */
};

/* In [low, high]. */
int64_t oj_draw_int(oj_draw *draw, int64_t low, int64_t high);
bool oj_draw_chance(oj_draw *draw, double probability);
double oj_draw_among(oj_draw *draw, int count, const double *values);

/* Sizes for the independent axes of a call, all in one go so that any of them can be the long one.
 * They favour 0, 1, primes and the neighbours of powers of two, and their product fits the budget. */
void oj_draw_sizes(oj_draw *draw, int count, int64_t *sizes);

/* An axis of a tensor of that rank, counted from either end. */
int64_t oj_draw_axis(oj_draw *draw, int rank);

/* Sets a per-axis attribute to one value or to `axes` values in [low, high]. */
void oj_draw_per_axis(oj_problem *p, oj_draw *draw, int attr, int axes, int64_t low, int64_t high);

/* Sets an input, with the dtype that its flags call for. An optional one is absent at times. Those that
 * are OJ_SAME_DTYPE hold integers or bools at times. */
void oj_draw_input(oj_problem *p, oj_draw *draw, int input, int rank, const int64_t *shape);

/* Sets the first input, with any shape of a rank in [lowest, highest]. Returns it. */
const oj_desc *oj_draw_tensor(oj_problem *p, oj_draw *draw, int lowest, int highest);

/* A valid problem, whose tensors have about `budget` elements at most. Gives up after many draws, with the
 * fault of the last. */
bool oj_draw_problem(oj_problem *p, oj_arena *arena, const oj_op *op, oj_dtype dtype, int64_t budget,
                     oj_draw *draw, oj_error *error);

#endif
