#include "cuda/view.h"

oj_view oj_view_of(const DLTensor *tensor) {
    oj_view view = {.dtype = oj_tensor_dtype(tensor), .rank = tensor->ndim};
    for (int axis = 0; axis < view.rank; axis++) {
        view.shape[axis] = tensor->shape[axis];
        view.strides[axis] = tensor->strides[axis];
    }
    return view;
}

oj_view oj_view_packed(oj_dtype dtype, int rank, const int64_t *shape) {
    oj_view view = {.dtype = dtype, .rank = rank};
    int64_t stride = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        view.shape[axis] = shape[axis];
        view.strides[axis] = stride;
        stride *= shape[axis];
    }
    return view;
}

void oj_view_insert(oj_view *view, int axis) {
    oj_view_merge(view, axis, axis);
}

bool oj_view_merge(oj_view *view, int from, int to) {
    int rank = view->rank - (to - from) + 1;
    if (rank > OJ_MAX_RANK) return false;
    int64_t size = 1, stride = to < view->rank ? view->shape[to] * view->strides[to] : 1;
    for (int axis = to - 1; axis >= from; axis--) {
        if (view->shape[axis] == 1) continue;
        if (size == 1) stride = view->strides[axis];
        if (size > 0 && view->shape[axis] > 0 && view->strides[axis] != size * stride) return false;
        size *= view->shape[axis];
    }
    size_t later = (size_t)(view->rank - to) * sizeof(int64_t);
    memmove(view->shape + from + 1, view->shape + to, later);
    memmove(view->strides + from + 1, view->strides + to, later);
    view->shape[from] = size;
    view->strides[from] = stride;
    view->rank = rank;
    return true;
}

oj_view oj_view_transposed(oj_view view) {
    oj_view transposed = view;
    for (int i = 1; i <= 2; i++) {
        transposed.shape[view.rank - i] = view.shape[view.rank - 3 + i];
        transposed.strides[view.rank - i] = view.strides[view.rank - 3 + i];
    }
    return transposed;
}

bool oj_is_channels_last(oj_view view) {
    int64_t packed = view.shape[1];
    if (view.shape[1] > 1 && view.strides[1] != 1) return false;
    for (int axis = view.rank - 1; axis >= 0; axis--) {
        if (axis == 1) continue;
        if (view.shape[axis] > 1 && view.strides[axis] != packed) return false;
        packed *= view.shape[axis];
    }
    return true;
}

bool oj_same_strides(const oj_view *a, const oj_view *b) {
    for (int axis = 0; axis < a->rank; axis++)
        if (a->shape[axis] > 1 && a->strides[axis] != b->strides[axis]) return false;
    return true;
}

const void *oj_one(oj_dtype dtype) {
    static const oj_scalar f32 = {.f32 = 1}, f64 = {.f64 = 1};
    return dtype == OJ_F64 ? &f64 : &f32;
}

const void *oj_zero(oj_dtype dtype) {
    static const oj_scalar f32 = {.f32 = 0}, f64 = {.f64 = 0};
    return dtype == OJ_F64 ? &f64 : &f32;
}

oj_scalar oj_scalar_of(oj_dtype dtype, double value) {
    return dtype == OJ_F64 ? (oj_scalar){.f64 = value} : (oj_scalar){.f32 = (float)value};
}
