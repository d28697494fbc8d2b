/* A graph of cuDNN's operations, as plain data. A function that adds an operation returns its result, which
 * is virtual and in the compute type until it is stored or rounded. None fails: a graph that cuDNN cannot
 * be given keeps the reason, and is declined when it is run. */
#ifndef OJ_CUDA_CUDNN_GRAPH_GRAPH_H
#define OJ_CUDA_CUDNN_GRAPH_GRAPH_H

#include "cuda/cudnn/common.h"
#include "ops/conv.h"

enum { OJ_CUDNN_MOST_TENSORS = 64, OJ_CUDNN_MOST_NODES = 48, OJ_CUDNN_MOST_PORTS = 12 };

/* A tensor's number, which is its unique id too. 0 is none. */
typedef int oj_cudnn_id;

typedef enum oj_cudnn_place { OJ_CUDNN_VIRTUAL, OJ_CUDNN_IN_MEMORY, OJ_CUDNN_BY_VALUE } oj_cudnn_place;

typedef struct oj_cudnn_tensor {
    oj_view view;
    int64_t place;
} oj_cudnn_tensor;

/* With their ports. */
typedef enum oj_cudnn_kind {
    OJ_CUDNN_POINTWISE,   /* result, x, b, condition */
    OJ_CUDNN_MATMUL,      /* result, a, b */
    OJ_CUDNN_REDUCTION,   /* result, x */
    OJ_CUDNN_RESHAPE,     /* result, x */
    OJ_CUDNN_TO_RESPONSE, /* response, image, weight */
    OJ_CUDNN_TO_IMAGE,    /* the same */
    OJ_CUDNN_TO_FILTER,   /* the same */
    OJ_CUDNN_NORM, /* y, x, weight, mean, reciprocal deviation, bias, eps; momentum, and running statistics:
                      two old, two new */
    OJ_CUDNN_NORM_BACKWARD, /* grad.y, x, weight, mean, reciprocal deviation, grad.x, grad.weight, grad.bias
                             */
} oj_cudnn_kind;

typedef struct oj_cudnn_node {
    oj_cudnn_kind kind;
    int mode; /* a cudnnPointwiseMode_t, cudnnReduceTensorOp_t or cudnnBackendNormMode_t */
    oj_cudnn_id ports[OJ_CUDNN_MOST_PORTS];
    oj_dtype compute;
    int axes;     /* of a convolution */
    int64_t axis; /* whose index is generated */
    int64_t strides[OJ_CONV_AXES], dilations[OJ_CONV_AXES], before[OJ_CONV_AXES], after[OJ_CONV_AXES];
} oj_cudnn_node;

/* All that a plan depends on. It has no padding and is 0 where unused, so that it compares as bytes. */
typedef struct oj_cudnn_form {
    int tensor_count, node_count; /* tensor 0 counts */
    oj_dtype dtype;               /* of the call */
    int alignment;
    oj_cudnn_tensor tensors[OJ_CUDNN_MOST_TENSORS];
    oj_cudnn_node nodes[OJ_CUDNN_MOST_NODES];
} oj_cudnn_form;

typedef struct oj_cudnn_graph {
    oj_cudnn_form form;
    void *data[OJ_CUDNN_MOST_TENSORS];
    struct {
        _Alignas(16) oj_scalar floating;
        _Alignas(16) int32_t integer;
    } values[OJ_CUDNN_MOST_TENSORS];
    const char *obstacle;
} oj_cudnn_graph;

void oj_cudnn_begin_graph(oj_cudnn_graph *g, const oj_call *call, oj_dtype dtype);

/* Keeps the first reason, which completes "cuDNN's graphs ...". Returns no tensor. */
oj_cudnn_id oj_cudnn_obstruct(oj_cudnn_graph *g, const char *reason);

static inline oj_view oj_cudnn_view(const oj_cudnn_graph *g, oj_cudnn_id id) {
    return g->form.tensors[id].view;
}

/* The stride of an axis of size 1 addresses nothing, but cuDNN reads the layout from it. This gives each the
 * one that it has in a packed tensor, and adds leading axes up to `rank`. */
oj_view oj_cudnn_settled(oj_view view, int rank, bool channels_last);

oj_cudnn_id oj_cudnn_input(oj_cudnn_graph *g, oj_view view, const void *data);
oj_cudnn_id oj_cudnn_virtual(oj_cudnn_graph *g, oj_view view);

/* One element of that rank, in f32, f64 or i32. */
oj_cudnn_id oj_cudnn_number(oj_cudnn_graph *g, int rank, oj_dtype dtype, double value);

/* Both return the tensor. Only a virtual one is rounded. */
oj_cudnn_id oj_cudnn_store(oj_cudnn_graph *g, oj_cudnn_id id, oj_view view, const void *data);
oj_cudnn_id oj_cudnn_round(oj_cudnn_graph *g, oj_cudnn_id id, oj_dtype dtype);

/* Sets its compute type, unless that is an integer or bool. Returns its first port. */
oj_cudnn_id oj_cudnn_add(oj_cudnn_graph *g, oj_cudnn_node node);

/* `b` is 0 for a function of one tensor. Indices give indices, and a comparison gives a bool. */
oj_cudnn_id oj_cudnn_pointwise(oj_cudnn_graph *g, cudnnPointwiseMode_t mode, oj_cudnn_id x, oj_cudnn_id b);
oj_cudnn_id oj_cudnn_select(oj_cudnn_graph *g, oj_cudnn_id condition, oj_cudnn_id x, oj_cudnn_id otherwise);

/* Each element's position along an axis of x. */
oj_cudnn_id oj_cudnn_positions(oj_cudnn_graph *g, oj_cudnn_id x, int axis, oj_dtype dtype);

/* Over the last two axes. */
oj_cudnn_id oj_cudnn_multiply(oj_cudnn_graph *g, oj_cudnn_id a, oj_cudnn_id b);
oj_cudnn_id oj_cudnn_transpose(oj_cudnn_graph *g, oj_cudnn_id x);

/* Leaves that axis with `size` elements. */
oj_cudnn_id oj_cudnn_reduction(oj_cudnn_graph *g, cudnnReduceTensorOp_t how, oj_cudnn_id x, int axis,
                               int64_t size);

/* The tensors have rank 4, or 5 with three axes. */
void oj_cudnn_convolve(oj_cudnn_graph *g, oj_cudnn_kind direction, const oj_conv *c, oj_cudnn_id response,
                       oj_cudnn_id image, oj_cudnn_id weight);

#endif
