#include "kernels/kernel.h"

oj_region oj_region_of(const void *data, const oj_desc *desc) {
    oj_region all = {data};
    for (int axis = 0; axis < desc->rank; axis++) all.strides[axis] = oj_span(desc, axis + 1, desc->rank);
    return all;
}

static DLTensor tensor_of(oj_dtype dtype, oj_desc *desc, oj_region *region) {
    return (DLTensor){.data = (char *)region->data + region->offset * (int64_t)oj_dtypes[dtype].bytes,
                      .ndim = desc->rank,
                      .dtype = oj_dtypes[dtype].dl,
                      .shape = desc->shape,
                      .strides = region->strides};
}

oj_status oj_copy_region(const oj_args *args, const oj_desc *desc, oj_region to, oj_region from) {
    if (oj_count(desc) == 0) return OJ_OK;
    oj_desc shape = *desc;
    const DLTensor target = tensor_of(args->dtype, &shape, &to),
                   source = tensor_of(args->dtype, &shape, &from);
    return args->copy(args->call, &target, &source);
}

oj_status oj_copy_whole(const oj_args *args, const oj_desc *desc, void *to, const void *from) {
    return oj_copy_region(args, desc, oj_region_of(to, desc), oj_region_of(from, desc));
}
