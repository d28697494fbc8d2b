/* cuDNN's backend descriptors, and a graph in that form. */
#ifndef OJ_CUDA_CUDNN_GRAPH_DESCRIPTORS_H
#define OJ_CUDA_CUDNN_GRAPH_DESCRIPTORS_H

#include "cuda/cudnn/graph/graph.h"

/* Descriptors that are destroyed together. After a failure the functions below do nothing, until the owner
 * resets `status`. */
typedef struct oj_cudnn_descriptors {
    cudnnBackendDescriptor_t *all;
    size_t count, capacity;
    cudnnStatus_t status;
    const char *name; /* of the last one that was begun before that */
} oj_cudnn_descriptors;

cudnnBackendDescriptor_t oj_cudnn_create(oj_cudnn_descriptors *d, cudnnBackendDescriptorType_t type,
                                         const char *name);

/* These set an attribute of the descriptor that was created last, and finalize it. */
void oj_cudnn_set(oj_cudnn_descriptors *d, cudnnBackendAttributeName_t attribute,
                  cudnnBackendAttributeType_t type, int64_t count, const void *values);
void oj_cudnn_link(oj_cudnn_descriptors *d, cudnnBackendAttributeName_t attribute,
                   cudnnBackendDescriptor_t other);
cudnnBackendDescriptor_t oj_cudnn_finalize(oj_cudnn_descriptors *d);

/* Returns how many values the attribute has. */
int64_t oj_cudnn_get(oj_cudnn_descriptors *d, cudnnBackendDescriptor_t of,
                     cudnnBackendAttributeName_t attribute, cudnnBackendAttributeType_t type, int64_t most,
                     void *values);

void oj_cudnn_destroy(oj_cudnn_descriptors *d);

cudnnBackendDescriptor_t oj_cudnn_describe_graph(oj_cudnn_descriptors *d, const oj_cudnn_form *form);

#endif
