/* The forward of a defined operator, as one graph. It is declined unless an engine takes the whole. */
#ifndef OJ_CUDA_CUDNN_GRAPH_DEFINED_H
#define OJ_CUDA_CUDNN_GRAPH_DEFINED_H

#include "cuda/runtime.h"

/* With a `plan` nothing is queued. */
oj_status oj_cudnn_run_defined(const oj_call *call, oj_support *plan);

#endif
