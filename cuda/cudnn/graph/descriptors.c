#include "cuda/cudnn/graph/descriptors.h"

#include "base/arena.h"

#include <stdlib.h>

cudnnBackendDescriptor_t oj_cudnn_create(oj_cudnn_descriptors *d, cudnnBackendDescriptorType_t type,
                                         const char *name) {
    if (d->status) return NULL;
    d->name = name;
    d->all = oj_grow(d->all, d->count, &d->capacity, sizeof *d->all);
    d->status = cudnnBackendCreateDescriptor(type, &d->all[d->count]);
    return d->status ? NULL : d->all[d->count++];
}

void oj_cudnn_set(oj_cudnn_descriptors *d, cudnnBackendAttributeName_t attribute,
                  cudnnBackendAttributeType_t type, int64_t count, const void *values) {
    if (!d->status)
        d->status = cudnnBackendSetAttribute(d->all[d->count - 1], attribute, type, count, values);
}

void oj_cudnn_link(oj_cudnn_descriptors *d, cudnnBackendAttributeName_t attribute,
                   cudnnBackendDescriptor_t other) {
    oj_cudnn_set(d, attribute, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &other);
}

cudnnBackendDescriptor_t oj_cudnn_finalize(oj_cudnn_descriptors *d) {
    if (!d->status) d->status = cudnnBackendFinalize(d->all[d->count - 1]);
    return d->status ? NULL : d->all[d->count - 1];
}

int64_t oj_cudnn_get(oj_cudnn_descriptors *d, cudnnBackendDescriptor_t of,
                     cudnnBackendAttributeName_t attribute, cudnnBackendAttributeType_t type, int64_t most,
                     void *values) {
    int64_t count = 0;
    if (!d->status) d->status = cudnnBackendGetAttribute(of, attribute, type, most, &count, values);
    return d->status ? 0 : count;
}

void oj_cudnn_destroy(oj_cudnn_descriptors *d) {
    while (d->count > 0) cudnnBackendDestroyDescriptor(d->all[--d->count]);
    free(d->all);
    *d = (oj_cudnn_descriptors){0};
}

#define OF(name) CUDNN_ATTR_OPERATION_##name

static const struct {
    const char *name;
    cudnnBackendDescriptorType_t type;
    cudnnBackendAttributeName_t ports[OJ_CUDNN_MOST_PORTS], settings;
    cudnnBackendAttributeName_t alpha, beta; /* of a convolution */
} operations[] = {
    [OJ_CUDNN_POINTWISE] = {"a pointwise operation",
                            CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR,
                            {OF(POINTWISE_YDESC), OF(POINTWISE_XDESC), OF(POINTWISE_BDESC),
                             OF(POINTWISE_TDESC)},
                            OF(POINTWISE_PW_DESCRIPTOR)},
    [OJ_CUDNN_MATMUL] = {"a matmul",
                         CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR,
                         {OF(MATMUL_CDESC), OF(MATMUL_ADESC), OF(MATMUL_BDESC)},
                         OF(MATMUL_DESC)},
    [OJ_CUDNN_REDUCTION] = {"a reduction",
                            CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR,
                            {OF(REDUCTION_YDESC), OF(REDUCTION_XDESC)},
                            OF(REDUCTION_DESC)},
    [OJ_CUDNN_RESHAPE] = {"a reshape",
                          CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR,
                          {OF(RESHAPE_YDESC), OF(RESHAPE_XDESC)}},
    [OJ_CUDNN_TO_RESPONSE] = {"a convolution",
                              CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                              {OF(CONVOLUTION_FORWARD_Y), OF(CONVOLUTION_FORWARD_X),
                               OF(CONVOLUTION_FORWARD_W)},
                              OF(CONVOLUTION_FORWARD_CONV_DESC),
                              OF(CONVOLUTION_FORWARD_ALPHA),
                              OF(CONVOLUTION_FORWARD_BETA)},
    [OJ_CUDNN_TO_IMAGE] = {"a convolution's backward-data",
                           CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                           {OF(CONVOLUTION_BWD_DATA_DY), OF(CONVOLUTION_BWD_DATA_DX),
                            OF(CONVOLUTION_BWD_DATA_W)},
                           OF(CONVOLUTION_BWD_DATA_CONV_DESC),
                           OF(CONVOLUTION_BWD_DATA_ALPHA),
                           OF(CONVOLUTION_BWD_DATA_BETA)},
    [OJ_CUDNN_TO_FILTER] = {"a convolution's backward-filter",
                            CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                            {OF(CONVOLUTION_BWD_FILTER_DY), OF(CONVOLUTION_BWD_FILTER_X),
                             OF(CONVOLUTION_BWD_FILTER_DW)},
                            OF(CONVOLUTION_BWD_FILTER_CONV_DESC),
                            OF(CONVOLUTION_BWD_FILTER_ALPHA),
                            OF(CONVOLUTION_BWD_FILTER_BETA)},
    [OJ_CUDNN_NORM] = {"a norm",
                       CUDNN_BACKEND_OPERATION_NORM_FORWARD_DESCRIPTOR,
                       {OF(NORM_FWD_YDESC), OF(NORM_FWD_XDESC), OF(NORM_FWD_SCALE_DESC),
                        OF(NORM_FWD_MEAN_DESC), OF(NORM_FWD_INV_VARIANCE_DESC), OF(NORM_FWD_BIAS_DESC),
                        OF(NORM_FWD_EPSILON_DESC), OF(NORM_FWD_EXP_AVG_FACTOR_DESC),
                        OF(NORM_FWD_INPUT_RUNNING_MEAN_DESC), OF(NORM_FWD_INPUT_RUNNING_VAR_DESC),
                        OF(NORM_FWD_OUTPUT_RUNNING_MEAN_DESC), OF(NORM_FWD_OUTPUT_RUNNING_VAR_DESC)}},
    [OJ_CUDNN_NORM_BACKWARD] = {"a norm's backward",
                                CUDNN_BACKEND_OPERATION_NORM_BACKWARD_DESCRIPTOR,
                                {OF(NORM_BWD_DYDESC), OF(NORM_BWD_XDESC), OF(NORM_BWD_SCALE_DESC),
                                 OF(NORM_BWD_MEAN_DESC), OF(NORM_BWD_INV_VARIANCE_DESC), OF(NORM_BWD_DXDESC),
                                 OF(NORM_BWD_DSCALE_DESC), OF(NORM_BWD_DBIAS_DESC)}},
};

/* cuDNN's enumerations are as wide as an int. */
static void set_choice(oj_cudnn_descriptors *d, cudnnBackendAttributeName_t attribute,
                       cudnnBackendAttributeType_t type, int choice) {
    oj_cudnn_set(d, attribute, type, 1, &choice);
}

static void set_dtype(oj_cudnn_descriptors *d, cudnnBackendAttributeName_t attribute, oj_dtype dtype) {
    set_choice(d, attribute, CUDNN_TYPE_DATA_TYPE, oj_cudnn_dtype(dtype));
}

static void set_integer(oj_cudnn_descriptors *d, cudnnBackendAttributeName_t attribute, int64_t value) {
    oj_cudnn_set(d, attribute, CUDNN_TYPE_INT64, 1, &value);
}

static cudnnBackendDescriptor_t describe_tensor(oj_cudnn_descriptors *d, const oj_cudnn_form *form,
                                                oj_cudnn_id id) {
    const oj_cudnn_tensor *t = &form->tensors[id];
    oj_cudnn_create(d, CUDNN_BACKEND_TENSOR_DESCRIPTOR, "a tensor");
    set_integer(d, CUDNN_ATTR_TENSOR_UNIQUE_ID, id);
    set_dtype(d, CUDNN_ATTR_TENSOR_DATA_TYPE, t->view.dtype);
    /* Saved statistics may be wider than any tensor of the call, and are aligned. */
    set_integer(d, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT,
                oj_max(form->alignment, (int64_t)oj_dtypes[t->view.dtype].bytes));
    oj_cudnn_set(d, CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, t->view.rank, t->view.shape);
    oj_cudnn_set(d, CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, t->view.rank, t->view.strides);
    oj_cudnn_set(d, CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, 1,
                 &(bool){t->place == OJ_CUDNN_VIRTUAL});
    oj_cudnn_set(d, CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, 1,
                 &(bool){t->place == OJ_CUDNN_BY_VALUE});
    return oj_cudnn_finalize(d);
}

static bool is_convolution(const oj_cudnn_node *node) {
    return node->axes > 0;
}

/* What an operation does, apart from its tensors. Null for the kinds that have no such descriptor. */
static cudnnBackendDescriptor_t describe_settings(oj_cudnn_descriptors *d, const oj_cudnn_node *node) {
    const char *name = operations[node->kind].name;
    if (node->kind == OJ_CUDNN_POINTWISE) {
        oj_cudnn_create(d, CUDNN_BACKEND_POINTWISE_DESCRIPTOR, name);
        set_choice(d, CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, node->mode);
        set_dtype(d, CUDNN_ATTR_POINTWISE_MATH_PREC, node->compute);
        if (node->mode == CUDNN_POINTWISE_GEN_INDEX) set_integer(d, CUDNN_ATTR_POINTWISE_AXIS, node->axis);
        if (node->mode == CUDNN_POINTWISE_RELU_FWD)
            set_choice(d, CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION,
                       CUDNN_PROPAGATE_NAN);
    } else if (node->kind == OJ_CUDNN_MATMUL) {
        oj_cudnn_create(d, CUDNN_BACKEND_MATMUL_DESCRIPTOR, name);
        set_dtype(d, CUDNN_ATTR_MATMUL_COMP_TYPE, node->compute);
    } else if (node->kind == OJ_CUDNN_REDUCTION) {
        oj_cudnn_create(d, CUDNN_BACKEND_REDUCTION_DESCRIPTOR, name);
        set_choice(d, CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, node->mode);
        set_dtype(d, CUDNN_ATTR_REDUCTION_COMP_TYPE, node->compute);
    } else if (is_convolution(node)) {
        oj_cudnn_create(d, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, name);
        set_dtype(d, CUDNN_ATTR_CONVOLUTION_COMP_TYPE, node->compute);
        set_choice(d, CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION);
        set_integer(d, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, node->axes);
        oj_cudnn_set(d, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, node->axes, node->strides);
        oj_cudnn_set(d, CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, node->axes, node->dilations);
        oj_cudnn_set(d, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, node->axes, node->before);
        oj_cudnn_set(d, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, node->axes, node->after);
    } else {
        return NULL;
    }
    return oj_cudnn_finalize(d);
}

static cudnnBackendDescriptor_t describe_operation(oj_cudnn_descriptors *d, const oj_cudnn_node *node,
                                                   const cudnnBackendDescriptor_t *tensors) {
    enum { RECIPROCAL_DEVIATION = 4 };
    cudnnBackendDescriptor_t settings = describe_settings(d, node);
    oj_cudnn_create(d, operations[node->kind].type, operations[node->kind].name);
    if (settings) oj_cudnn_link(d, operations[node->kind].settings, settings);
    for (int i = 0; i < OJ_CUDNN_MOST_PORTS; i++)
        if (node->ports[i]) oj_cudnn_link(d, operations[node->kind].ports[i], tensors[node->ports[i]]);
    if (is_convolution(node)) {
        cudnnBackendAttributeType_t type = node->compute == OJ_F64 ? CUDNN_TYPE_DOUBLE : CUDNN_TYPE_FLOAT;
        oj_cudnn_set(d, operations[node->kind].alpha, type, 1, oj_one(node->compute));
        oj_cudnn_set(d, operations[node->kind].beta, type, 1, oj_zero(node->compute));
    } else if (node->kind == OJ_CUDNN_NORM) {
        set_choice(d, OF(NORM_FWD_MODE), CUDNN_TYPE_NORM_MODE, node->mode);
        set_choice(d, OF(NORM_FWD_PHASE), CUDNN_TYPE_NORM_FWD_PHASE,
                   node->ports[RECIPROCAL_DEVIATION] ? CUDNN_NORM_FWD_TRAINING : CUDNN_NORM_FWD_INFERENCE);
    } else if (node->kind == OJ_CUDNN_NORM_BACKWARD) {
        set_choice(d, OF(NORM_BWD_MODE), CUDNN_TYPE_NORM_MODE, node->mode);
    }
    return oj_cudnn_finalize(d);
}

cudnnBackendDescriptor_t oj_cudnn_describe_graph(oj_cudnn_descriptors *d, const oj_cudnn_form *form) {
    cudnnBackendDescriptor_t tensors[OJ_CUDNN_MOST_TENSORS], nodes[OJ_CUDNN_MOST_NODES];
    for (oj_cudnn_id id = 1; id < form->tensor_count; id++) tensors[id] = describe_tensor(d, form, id);
    for (int i = 0; i < form->node_count; i++) nodes[i] = describe_operation(d, &form->nodes[i], tensors);
    oj_cudnn_create(d, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, "the graph");
    oj_cudnn_set(d, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, &oj_cudnn);
    oj_cudnn_set(d, CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, form->node_count, nodes);
    return oj_cudnn_finalize(d);
}
