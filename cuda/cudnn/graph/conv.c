/* A convolution as PyTorch runs it: a graph of one operation for each direction, without the bias. */
#include "cuda/cudnn/conv.h"
#include "cuda/cudnn/graph/engines.h"

enum { X = OJ_CONV_X, WEIGHT = OJ_CONV_WEIGHT };

/* `x`, `weight` and `y` are those tensors or their gradients. */
static oj_status convolve(oj_steps *steps, oj_cudnn_kind direction, const DLTensor *x, const DLTensor *weight,
                          const DLTensor *y) {
    const oj_args *args = steps->args;
    const DLTensor *tensors[] = {x, weight, y};
    oj_conv c = oj_conv_of(args->p);
    oj_cudnn_graph g;
    oj_cudnn_id ids[OJ_LENGTH(tensors)];
    oj_cudnn_begin_graph(&g, args->call, args->p->dtype);
    bool channels_last = false;
    for (int i = 0; i < OJ_LENGTH(tensors); i++)
        channels_last |=
            !oj_tensor_is_contiguous(tensors[i]) && oj_is_channels_last(oj_cudnn_conv_view(args, tensors[i]));
    for (int i = 0; i < OJ_LENGTH(tensors); i++)
        ids[i] = oj_cudnn_input(&g, oj_cudnn_settled(oj_cudnn_conv_view(args, tensors[i]), 0, channels_last),
                                tensors[i]->data);
    oj_cudnn_convolve(&g, direction, &c, ids[c.transposed ? 0 : 2], ids[c.transposed ? 2 : 0], ids[1]);
    return oj_cudnn_run_graph(steps, &g);
}

oj_status oj_cudnn_conv_graphs(oj_steps *steps) {
    const oj_args *args = steps->args;
    const oj_call *call = args->call;
    bool transposed = args->p->op->tag & OJ_CONV_TRANSPOSED;
    const DLTensor *x = call->inputs[X], *weight = call->inputs[WEIGHT], *upstream = call->grad_outputs[0];
    if (call->phase == OJ_FORWARD)
        return convolve(steps, transposed ? OJ_CUDNN_TO_IMAGE : OJ_CUDNN_TO_RESPONSE, x, weight,
                        call->outputs[0]);
    if (call->grad_inputs[X])
        OJ_TRY(convolve(steps, transposed ? OJ_CUDNN_TO_RESPONSE : OJ_CUDNN_TO_IMAGE, call->grad_inputs[X],
                        weight, upstream));
    return call->grad_inputs[WEIGHT]
               ? convolve(steps, OJ_CUDNN_TO_FILTER, x, call->grad_inputs[WEIGHT], upstream)
               : OJ_OK;
}
