/* What the convolutions through the legacy API and through graphs share. */
#ifndef OJ_CUDA_CUDNN_CONV_H
#define OJ_CUDA_CUDNN_CONV_H

#include "cuda/cudnn/common.h"
#include "cuda/steps.h"
#include "ops/conv.h"

/* Unbatched tensors get a batch of one, and signals become images of one row. */
static inline oj_view oj_cudnn_conv_view(const oj_args *args, const DLTensor *tensor) {
    oj_view view = oj_view_of(tensor);
    if (view.rank < args->p->in[OJ_CONV_WEIGHT].rank) oj_view_insert(&view, 0);
    if (view.rank == 3) oj_view_insert(&view, 2);
    return view;
}

/* A phase for oj_cudnn_run_phase. It leaves out the bias. */
oj_status oj_cudnn_conv_graphs(oj_steps *steps);

#endif
