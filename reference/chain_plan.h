/* What can be known of a chain before its data: which steps must run, and how long each tensor lives. */
#ifndef OJ_REFERENCE_CHAIN_PLAN_H
#define OJ_REFERENCE_CHAIN_PLAN_H

#include "reference/chain.h"

enum oj_step_trait {
    /* Rounding the results gives what rounding the operands would, so one rounding serves for both. */
    OJ_MOVES_FORWARD = 1,
    OJ_MOVES_BACKWARD = 2, /* the same of the upstream gradient, where it is not summed */
    OJ_KEEPS_ORDER = 4, /* element i of the result stands for element i of the input, if they are as many */
    OJ_MULTIPLIES = 8,  /* sums products of its floating inputs, which tensor cores take in a half type */
    OJ_COMPOSED = 16,   /* frameworks build it from several calls, and store what lies between them */
    OJ_MAKES_FACTORS = 32, /* its stages are factors of a further product */
};

/* Of a primitive. */
unsigned oj_step_traits(const oj_problem *p);

typedef struct oj_tensor_plan {
    oj_desc desc;
    int step;     /* that computes it; -1 for an input */
    int result;   /* the wanted result that it is, or -1 */
    int shown_by; /* for integers: a result with the same elements, or -1 */
    int reads;    /* by the steps that run, forward and backward */
    int flows;    /* the gradients that steps send to it */
    bool cancels; /* a maximum that only shifts exponents, so that no result depends on its value */
} oj_tensor_plan;

typedef struct oj_step_plan {
    bool runs; /* forward */
    unsigned traits;
    int softmax;     /* of a product with gradients: the step whose rows of probabilities it sums by, or -1 */
    double joins[2]; /* of an addition, by operand: the terms of a product whose sum may start from it */
} oj_step_plan;

typedef struct oj_chain_plan {
    const oj_graph *graph;
    oj_dtype half; /* the half type among its tensors; f64, which rounds nothing, if there is none */
    oj_tensor_plan *tensors;
    oj_step_plan *steps;
    const oj_set *gradients; /* as oj_graph_gradients gives them */
} oj_chain_plan;

oj_chain_plan oj_plan_chain(const oj_chain_request *request, oj_arena *arena);

/* Whether the reference of the step's gradients reads this input. */
bool oj_backward_reads(const oj_step *step, int input);

/* Sets `cancels`, `softmax` and `joins`. */
void oj_find_patterns(oj_chain_plan *plan, oj_arena *arena);

static inline bool oj_step_is(const oj_step *step, const char *name) {
    return strcmp(step->problem.op->name, name) == 0;
}

#endif
