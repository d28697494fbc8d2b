/* The balls of a defined operator: its steps' references, run on one another's balls, forward and
 * backward. docs/chains.md says what a kernel may round. */
#ifndef OJ_REFERENCE_CHAIN_H
#define OJ_REFERENCE_CHAIN_H

#include "ops/graph.h"
#include "reference/reference.h"

/* Results are numbered: the graph's own, then the gradient of each input. */
typedef struct oj_chain_request {
    const oj_graph *graph;
    const oj_balls *in;       /* by input */
    const oj_balls *upstream; /* by the graph's results; read only where a gradient is wanted */
    const oj_array *got; /* by result, or null: what the backend gave. `data` is null where it gave none */
    oj_set wanted;
    unsigned declared; /* these three as in oj_rounding */
    bool worst, integers;
    int64_t copies; /* see oj_oracle */
    const oj_sink *sink;
} oj_chain_request;

/* Fails on an interruption, on a computed index that is out of range, or on a defect in a reference. */
bool oj_evaluate_chain(const oj_chain_request *request, oj_error *error);

/* The results whose balls may depend on `got`, and so cannot serve another backend. */
oj_set oj_chain_following_results(const oj_graph *graph);

#endif
