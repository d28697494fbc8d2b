/* The pointwise calls that round nothing, as a loop over the positions of y: comparisons, `where`, and
 * arithmetic on integers, which arrive as i64. */
#ifndef OJ_KERNELS_ELEMENTWISE_H
#define OJ_KERNELS_ELEMENTWISE_H

#include "kernels/kernel.h"
#include "kernels/portable.h"
#include "kernels/sweep.h"
#include "ops/binary.h"
#include "ops/logic.h"
#include "ops/unary.h"

/* How two values can stand to each other. */
enum { OJ_LESS = 1, OJ_EQUAL = 2, OJ_GREATER = 4, OJ_UNORDERED = 8 };

typedef struct oj_elementwise {
    oj_sweep sweep;
    int kind; /* a tag of any pointwise family */
    /* The inputs in their order. The first stands in for those that the operator lacks. */
    const void *operands[OJ_SWEEP_OPERANDS];
    void *y;
    unsigned true_where; /* for a comparison: how its operands must stand */
    int64_t factor, low, high, all_bits;
} oj_elementwise;

oj_elementwise oj_elementwise_of(const oj_args *args);

/* The gradient of one side of `where`, before it is summed: the upstream gradient on that side, and a null
 * operand, which counts as 0, on the other. It goes to the workspace, unless nothing is left to sum. */
oj_elementwise oj_chosen_upstream(const oj_args *args, int input);

/* The sum that follows, and its part of the workspace. */
oj_sweep oj_sum_to_input(const oj_problem *p, int input);
void *oj_after_chosen_upstream(const oj_args *args);

/* Asks for the workspace of both. */
void oj_plan_chosen_upstream(const oj_args *args, oj_support *support,
                             size_t (*bytes_for)(const oj_sweep *sum));

OJ_PORTABLE int64_t oj_integer_quotient(int kind, int64_t a, int64_t b) {
    /* These two divisors would trap. */
    if (b == 0 || b == -1) return kind == OJ_REMAINDER ? 0 : (int64_t)(0 - (uint64_t)a);
    int64_t quotient = a / b, rest = a - quotient * b;
    bool rounded_up = kind != OJ_TRUNC_DIVIDE && rest != 0 && (rest < 0) != (b < 0);
    return kind == OJ_REMAINDER ? rest + (rounded_up ? b : 0) : quotient - rounded_up;
}

OJ_PORTABLE int64_t oj_integer_term(const oj_elementwise *job, int64_t a, int64_t b, int64_t c) {
    const uint64_t p = (uint64_t)a, q = (uint64_t)b;
    switch (job->kind) {
    case OJ_ADD:
    case OJ_SUB: return (int64_t)(p + (uint64_t)job->factor * q);
    case OJ_MUL: return (int64_t)(p * q);
    case OJ_MAXIMUM: return a > b ? a : b;
    case OJ_MINIMUM: return a < b ? a : b;
    case OJ_NEG: return (int64_t)(0 - p);
    case OJ_ABS: return (int64_t)(a < 0 ? 0 - p : p);
    case OJ_SIGN: return (a > 0) - (a < 0);
    case OJ_CLAMP: return a > job->high || job->low > job->high ? job->high : a < job->low ? job->low : a;
    case OJ_AND: return a & b;
    case OJ_OR: return a | b;
    case OJ_XOR: return a ^ b;
    case OJ_NOT: return a ^ job->all_bits;
    case OJ_LEFT_SHIFT: return (int64_t)(p << (q & 63));
    case OJ_RIGHT_SHIFT: return a >> (q & 63);
    case OJ_FLOOR_DIVIDE:
    case OJ_TRUNC_DIVIDE:
    case OJ_REMAINDER: return oj_integer_quotient(job->kind, a, b);
    case OJ_WHERE: return a ? b : c;
    default: return (job->true_where & (a < b ? OJ_LESS : a > b ? OJ_GREATER : OJ_EQUAL)) != 0;
    }
}

#endif
