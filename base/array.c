#include "base/array.h"

oj_desc oj_desc_make(oj_dtype dtype, int rank, const int64_t *shape) {
    oj_desc desc = {.present = true, .dtype = dtype, .rank = rank};
    for (int axis = 0; axis < rank; axis++) desc.shape[axis] = shape[axis];
    return desc;
}

oj_desc oj_desc_of(const DLTensor *tensor) {
    return tensor ? oj_desc_make(oj_tensor_dtype(tensor), tensor->ndim, tensor->shape) : (oj_desc){0};
}

bool oj_shape_fits(const oj_desc *desc) {
    int64_t count = 1;
    for (int axis = 0; axis < desc->rank; axis++) {
        int64_t size = desc->shape[axis];
        if (size < 0 || __builtin_mul_overflow(count, oj_max(size, 1), &count)) return false;
    }
    return count <= OJ_MAX_ELEMENTS;
}

bool oj_same_shape(const oj_desc *a, const oj_desc *b) {
    return a->rank == b->rank && memcmp(a->shape, b->shape, (size_t)a->rank * sizeof(int64_t)) == 0;
}

oj_array oj_array_new(oj_arena *arena, const oj_desc *desc) {
    return (oj_array){*desc, desc->present ? oj_alloc_uninitialized(arena, oj_bytes(desc)) : NULL};
}
