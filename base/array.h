/* A tensor's dtype and shape, and a tensor whose elements lie in row-major order. */
#ifndef OJ_BASE_ARRAY_H
#define OJ_BASE_ARRAY_H

#include "base/dtype.h"
#include "base/text.h"

/* No tensor has more elements, so sizes in bytes and products of two axes cannot overflow. */
#define OJ_MAX_ELEMENTS (INT64_C(1) << 40)

typedef struct oj_desc {
    bool present;
    oj_dtype dtype;
    int rank;
    int64_t shape[OJ_MAX_RANK];
} oj_desc;

typedef struct oj_array {
    oj_desc desc;
    void *data;
    bool on_gpu; /* then only the engine can read `data`: see base/gpu.h */
} oj_array;

/* The product of the axes in [from, to). */
OJ_INLINE_RULE int64_t oj_span(const oj_desc *desc, int from, int to) {
    int64_t count = 1;
    for (int axis = from; axis < to; axis++) count *= desc->shape[axis];
    return count;
}

/* 0 for an absent tensor. */
OJ_INLINE_RULE int64_t oj_count(const oj_desc *desc) {
    return desc->present ? oj_span(desc, 0, desc->rank) : 0;
}

/* The shape in values, of which a packed dtype has two for each element of its last axis. */
OJ_INLINE_RULE oj_desc oj_unpacked(const oj_desc *desc) {
    oj_desc values = *desc;
    if (oj_is_packed(desc->dtype) && desc->rank > 0) values.shape[desc->rank - 1] *= 2;
    return values;
}

OJ_INLINE_RULE size_t oj_bytes(const oj_desc *desc) {
    return (size_t)oj_count(desc) * oj_dtypes[desc->dtype].bytes;
}

OJ_INLINE_RULE double oj_at(const oj_array *array, int64_t i) {
    return oj_load(array->data, array->desc.dtype, i);
}

OJ_INLINE_RULE int64_t oj_int_at(const oj_array *array, int64_t i) {
    return oj_load_int(array->data, array->desc.dtype, i);
}

static inline oj_short_text oj_shape_text(const oj_desc *desc) {
    return oj_list_text(desc->shape, desc->rank);
}

OJ_INLINE_RULE int64_t oj_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

OJ_INLINE_RULE int64_t oj_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

/* For a >= 0 and b > 0. */
OJ_INLINE_RULE int64_t oj_ceil_div(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

oj_desc oj_desc_make(oj_dtype dtype, int rank, const int64_t *shape);

/* Absent for null. */
oj_desc oj_desc_of(const DLTensor *tensor);

/* Whether no axis is negative and the product of the non-zero ones is at most OJ_MAX_ELEMENTS. */
bool oj_shape_fits(const oj_desc *desc);

bool oj_same_shape(const oj_desc *a, const oj_desc *b);

/* Of two tensors that are present. */
static inline bool oj_same_desc(const oj_desc *a, const oj_desc *b) {
    return a->present && b->present && a->dtype == b->dtype && oj_same_shape(a, b);
}

/* The position of the i-th element in row-major order. */
OJ_INLINE_RULE void oj_unravel(const oj_desc *desc, int64_t i, int64_t *index) {
    for (int axis = desc->rank - 1; axis >= 0; axis--) {
        index[axis] = i % desc->shape[axis];
        i /= desc->shape[axis];
    }
}

/* Its elements are not initialized. */
oj_array oj_array_new(oj_arena *arena, const oj_desc *desc);

#endif
