/* {"given": N}: a tensor that libopjudge's caller has in memory. */
#include "harness/case/bits.h"
#include "harness/case/read.h"

#include <inttypes.h>

static bool describe(const DLTensor *given, oj_desc *desc, oj_error *error) {
    if (!given) return oj_fail(error, "is null");
    const DLDeviceType type = given->device.device_type;
    if (type != kDLCPU && type != kDLCUDAHost && type != kDLCUDA)
        return oj_fail(error, "is on DLPack device type %d, expected host or CUDA memory", (int)type);
    if (given->ndim < 0 || given->ndim > OJ_MAX_RANK || (given->ndim && !given->shape))
        return oj_fail(error, "has %d axes, expected a shape with at most %d", given->ndim, OJ_MAX_RANK);
    int dtype = 0;
    while (dtype < OJ_DTYPE_COUNT && memcmp(&oj_dtypes[dtype].dl, &given->dtype, sizeof given->dtype) != 0)
        dtype++;
    if (dtype == OJ_DTYPE_COUNT)
        return oj_fail(error,
                       "has DLPack type code %d with %d bits and %d lanes, which is no dtype of opjudge's",
                       given->dtype.code, given->dtype.bits, given->dtype.lanes);
    *desc = oj_desc_make((oj_dtype)dtype, given->ndim, given->shape);
    bool fits = true;
    for (int axis = 0; axis < desc->rank; axis++)
        fits = fits && desc->shape[axis] >= 0 &&
               (!given->strides || fabs((double)given->strides[axis] * (double)(desc->shape[axis] - 1)) <=
                                       (double)OJ_MAX_ELEMENTS);
    if (!fits || !oj_shape_fits(desc))
        return oj_fail(error, "has shape %s, expected sizes from 0 up that span at most 2^40 elements",
                       oj_shape_text(desc).text);
    return given->data || !oj_count(desc) || oj_fail(error, "has no data");
}

static int chosen_gpu(const oj_given_tensors *all) {
    for (int i = 0; !all->gpu && i < all->count; i++)
        if (all->items[i] && all->items[i]->device.device_type == kDLCUDA)
            return all->items[i]->device.device_id;
    return all->gpu ? all->gpu->device_id : 0;
}

static bool take_values(const oj_given_tensors *all, const DLTensor *given, oj_array *values,
                        oj_error *error) {
    enum { ALIGNMENT = 16 };
    const oj_array theirs = {values->desc,
                             oj_count(&values->desc) ? (char *)given->data + given->byte_offset : NULL,
                             given->device.device_type == kDLCUDA};
    *values = theirs;
    bool serves = all->are_safe && theirs.data && (uintptr_t)theirs.data % ALIGNMENT == 0 &&
                  oj_is_row_major(&theirs.desc, given->strides);
    if (theirs.on_gpu && theirs.data && !oj_gpu_open(error)) return false;
    if (!serves && !oj_gathered(values, &theirs, given->strides, all->arena, error)) return false;
    return !values->on_gpu || given->device.device_id == chosen_gpu(all) ||
           oj_array_move(values, false, all->arena, error);
}

static void take_strides(const DLTensor *given, oj_tensor_source *tensor) {
    if (!given->strides || oj_tensor_is_contiguous(given)) return;
    for (int axis = 0; axis < given->ndim; axis++) {
        if (given->strides[axis] < 0) return;
        tensor->strides[axis] = given->strides[axis];
    }
    tensor->stride_count = given->ndim;
    tensor->is_gathered = true;
}

bool oj_read_given(oj_reader *r, const cJSON *node, bool has_layout, oj_tensor_source *tensor) {
    const oj_suite *suite = r->suite;
    int64_t position = 0;
    if (!suite->given.count)
        return oj_json_fail(r->json, node,
                            "no tensor is given in memory; a case file has \"data\" or \"file\"");
    if (!oj_json_integer(r->json, node, 0, suite->given.count - 1, &position)) return false;
    const DLTensor *given = suite->given.items[position];
    oj_array *values = OJ_NEW(suite->given.arena, oj_array, 1);
    oj_error cause;
    if (!describe(given, &values->desc, &cause))
        return oj_json_fail(r->json, node, "tensor %" PRId64 " %s", position, cause.text);
    if (!take_values(&suite->given, given, values, &cause))
        return oj_json_fail(r->json, node, "tensor %" PRId64 " cannot be read: %s", position, cause.text);
    tensor->values = values;
    tensor->is_stored = true;
    if (!has_layout && !oj_is_set(tensor->shape)) take_strides(given, tensor);
    if (oj_is_set(tensor->dtype)) return true;
    oj_value *dtype = OJ_NEW(r->arena, oj_value, 1);
    *dtype = (oj_value){.place = tensor->place, .choice = values->desc.dtype};
    tensor->dtype.fixed = dtype;
    return true;
}
