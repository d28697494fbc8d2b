/* {"given": N}: a tensor that libopjudge's caller has in memory. */
#include "harness/case/read.h"

#include <inttypes.h>

static bool describe(const DLTensor *given, oj_desc *desc, oj_error *error) {
    if (!given) return oj_fail(error, "is null");
    if (given->device.device_type != kDLCPU && given->device.device_type != kDLCUDAHost)
        return oj_fail(error, "is on DLPack device type %d, expected host memory",
                       (int)given->device.device_type);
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

static oj_array *values_of(oj_arena *arena, const DLTensor *given, const oj_desc *desc) {
    oj_array *values = OJ_NEW(arena, oj_array, 1);
    char *data = oj_count(desc) ? (char *)given->data + given->byte_offset : NULL;
    bool is_dense = !given->strides || oj_tensor_is_contiguous(given);
    /* A copy, since the caller's tensor may be within the kernel's reach. */
    *values = oj_array_new(arena, desc);
    if (data && is_dense) memcpy(values->data, data, oj_bytes(desc));
    if (data && !is_dense) oj_gather(values, data, given->strides);
    return values;
}

static void take_strides(const DLTensor *given, oj_tensor_source *tensor) {
    if (!given->strides || oj_tensor_is_contiguous(given)) return;
    for (int axis = 0; axis < given->ndim; axis++) {
        if (given->strides[axis] < 0) return;
        tensor->strides[axis] = given->strides[axis];
    }
    tensor->stride_count = given->ndim;
}

bool oj_read_given(oj_reader *r, const cJSON *node, bool has_layout, oj_tensor_source *tensor) {
    const oj_suite *suite = r->suite;
    int64_t position = 0;
    if (!suite->given.count)
        return oj_json_fail(r->json, node,
                            "no tensor is given in memory; a case file has \"data\" or \"file\"");
    if (!oj_json_integer(r->json, node, 0, suite->given.count - 1, &position)) return false;
    const DLTensor *given = suite->given.items[position];
    oj_desc desc;
    oj_error cause;
    if (!describe(given, &desc, &cause))
        return oj_json_fail(r->json, node, "tensor %" PRId64 " %s", position, cause.text);
    tensor->values = values_of(suite->given.arena, given, &desc);
    tensor->is_stored = true;
    if (!has_layout && !oj_is_set(tensor->shape)) take_strides(given, tensor);
    if (oj_is_set(tensor->dtype)) return true;
    oj_value *dtype = OJ_NEW(r->arena, oj_value, 1);
    *dtype = (oj_value){.place = tensor->place, .choice = desc.dtype};
    tensor->dtype.fixed = dtype;
    return true;
}
