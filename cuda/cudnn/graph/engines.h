/* Runs graphs on the engines that cuDNN's heuristics offer. The variants:
 *
 *     graph      the first offer that yields a plan, as frameworks take it
 *     engine_N   the engine with that global index, in each graph of the call for which it is offered. The
 *                other graphs take the offer with the fewest numerical notes
 *
 * An engine's numerical notes are the call's declarations. */
#ifndef OJ_CUDA_CUDNN_GRAPH_ENGINES_H
#define OJ_CUDA_CUDNN_GRAPH_ENGINES_H

#include "cuda/cudnn/graph/graph.h"
#include "cuda/steps.h"

#define OJ_CUDNN_TEN_ENGINES(tens)                                                                      \
    "engine_" tens "0", "engine_" tens "1", "engine_" tens "2", "engine_" tens "3", "engine_" tens "4", \
        "engine_" tens "5", "engine_" tens "6", "engine_" tens "7", "engine_" tens "8", "engine_" tens "9"

/* There are too many, and their kernels take too long to compile, for engines to run unless they are named.
 * A graph of one convolution has many more engines than any other. */
#define OJ_CUDNN_VARIANTS "graph", "*", OJ_CUDNN_TEN_ENGINES(""), OJ_CUDNN_TEN_ENGINES("1")
#define OJ_CUDNN_CONV_VARIANTS                                                                          \
    OJ_CUDNN_VARIANTS, OJ_CUDNN_TEN_ENGINES("2"), OJ_CUDNN_TEN_ENGINES("3"), OJ_CUDNN_TEN_ENGINES("4"), \
        OJ_CUDNN_TEN_ENGINES("5"), OJ_CUDNN_TEN_ENGINES("6"), OJ_CUDNN_TEN_ENGINES("7"),                \
        OJ_CUDNN_TEN_ENGINES("8"), OJ_CUDNN_TEN_ENGINES("9")

extern const char *const oj_cudnn_variants[];

bool oj_cudnn_is_graph_variant(const char *variant);

/* Calls `phase`, which passes its steps to oj_cudnn_run_graph. With a `plan` nothing is queued. */
oj_status oj_cudnn_run_phase(const oj_args *args, oj_status (*phase)(oj_steps *steps), oj_support *plan);

oj_status oj_cudnn_run_graph(oj_steps *steps, const oj_cudnn_graph *g);

/* Defines `run` and `plan` for an operator's row. */
#define OJ_CUDNN_GRAPH_ENTRY(phase)                                   \
    static oj_status plan(const oj_args *args, oj_support *support) { \
        return oj_cudnn_run_phase(args, phase, support);              \
    }                                                                 \
    static oj_status run(const oj_args *args) {                       \
        return plan(args, NULL);                                      \
    }

#endif
