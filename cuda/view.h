/* A tensor's layout by value, to be reshaped into the form that a library's function takes. */
#ifndef OJ_CUDA_VIEW_H
#define OJ_CUDA_VIEW_H

#include "cuda/runtime.h"

typedef struct oj_view {
    oj_dtype dtype;
    int rank;
    int64_t shape[OJ_MAX_RANK], strides[OJ_MAX_RANK];
} oj_view;

oj_view oj_view_of(const DLTensor *tensor);

/* Row-major without gaps. */
oj_view oj_view_packed(oj_dtype dtype, int rank, const int64_t *shape);

/* Puts an axis of size 1 before `axis`. The rank must be below OJ_MAX_RANK. */
void oj_view_insert(oj_view *view, int axis);

/* Makes one axis of those in [from, to), or a new one of size 1 if that range is empty. False, with
 * the view unchanged, if no single stride walks them in row-major order, or the rank would be too high. */
bool oj_view_merge(oj_view *view, int from, int to);

/* With its last two axes exchanged. */
oj_view oj_view_transposed(oj_view view);

/* Whether it is packed, with axis 1 innermost. */
bool oj_is_channels_last(oj_view view);

/* Whether two views of one shape put each element at the same offset. */
bool oj_same_strides(const oj_view *a, const oj_view *b);

/* A constant for a library's `alpha` and `beta`: a double beside f64 tensors, else a float. */
const void *oj_one(oj_dtype dtype);
const void *oj_zero(oj_dtype dtype);

/* The same for any value: pass the union's address. */
typedef union oj_scalar {
    float f32;
    double f64;
} oj_scalar;
oj_scalar oj_scalar_of(oj_dtype dtype, double value);

#endif
