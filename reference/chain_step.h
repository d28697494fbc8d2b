/* Runs one step's reference, and takes its balls to the tensors of the chain and to the chain's sink. */
#ifndef OJ_REFERENCE_CHAIN_STEP_H
#define OJ_REFERENCE_CHAIN_STEP_H

#include "reference/chain.h"
#include "reference/intermediate.h"

/* Where one result of the step goes. */
typedef struct oj_delivery {
    oj_intermediate *tensor; /* null if no step reads it */
    int result;              /* of the chain, or -1 */
    oj_dtype held;           /* as in oj_intermediate */
    const oj_array *shown;   /* optional: the backend's integers, which stand wherever they are right */
} oj_delivery;

typedef struct oj_step_call {
    const oj_step *step;
    oj_rounding how;
    oj_balls in[OJ_MAX_INPUTS], upstream[OJ_MAX_OUTPUTS];
    unsigned wanted;
    oj_delivery deliveries[OJ_MAX_RESULTS];
    bool likely_exact; /* its one result is worth trying to keep as stored data */
    oj_arena scratch;  /* for the operands */
} oj_step_call;

/* Frees the call's scratch. */
bool oj_run_step(oj_step_call *call, const oj_sink *sink, oj_error *error);

/* Gives the sink a whole tensor as one of the chain's results. */
void oj_deliver(const oj_intermediate *tensor, int result, const oj_sink *sink);

#endif
