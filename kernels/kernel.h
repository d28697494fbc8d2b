/* What the built-in backends share between the public call and a kernel: validation against the
 * operator's definition, and staging, which spares a kernel the layouts and dtypes that it does
 * not want to know about. No arithmetic is shared. */
#ifndef OJ_KERNELS_KERNEL_H
#define OJ_KERNELS_KERNEL_H

#include "ops/op.h"

#include <opjudge/backend.h>

/* Copies between two tensors of one shape and any strides, converting between a half type and f32
 * (to nearest even), or between i64 and another integer type (wrapping) or bool. It queues on the
 * call's stream. */
typedef oj_status (*oj_copy_fn)(const oj_call *call, const DLTensor *to, const DLTensor *from);

/* A valid call. Pointers are null where oj_call's tensors or their data are, and may also be for
 * an empty tensor: `p` and `wanted` tell what is present. */
typedef struct oj_args {
    const oj_problem *p;
    const oj_call *call;
    const void *in[OJ_MAX_INPUTS];
    void *out[OJ_MAX_OUTPUTS];
    const void *grad_y;
    void *grad[OJ_MAX_INPUTS];
    unsigned wanted;         /* OJ_BIT of each input whose gradient is asked for, known in forward too */
    void *saved, *workspace; /* as much as `plan` asked for, 256-byte aligned */
    oj_dtype dtype;          /* of y, as the kernel gets it */
    oj_copy_fn copy;         /* the backend's; null in `plan` */
} oj_args;

typedef enum oj_staging {
    /* Tensors arrive contiguous, floating ones in the compute dtype (f32 for the half types), and
     * indices as i64. */
    OJ_WIDENED,
    /* The same, but a floating tensor keeps its dtype, unless it is an OJ_PARAMETER input, the
     * gradient of one, or listed in `wide_outputs` or `wide_grads`. */
    OJ_AS_STORED,
    /* The same, and the parameters and their gradients keep their dtypes too. */
    OJ_ALL_AS_STORED,
    /* As in the call, strides and all. */
    OJ_AS_GIVEN,
} oj_staging;

/* One operator on one backend. A phase whose results are all empty is not run. */
typedef struct oj_kernel {
    const char *op;
    oj_status (*forward)(const oj_args *args);
    oj_status (*backward)(const oj_args *args);
    /* Optional: declines, or fills in the support, for the phase of `args->call`. */
    oj_status (*plan)(const oj_args *args, oj_support *support);
    oj_staging staging;
    unsigned wide_outputs, wide_grads; /* OJ_BIT by position: for sums that are gathered in place */
    const char *const *variants;
    bool checks_indices; /* as it reads them, which spares it the precheck */
    /* Optional: the forward of a call without a floating tensor. All tensors arrive as contiguous i64. */
    oj_status (*integers)(const oj_args *args);
} oj_kernel;

/* Runs between staging and the kernel; its failure is the call's. */
typedef oj_status (*oj_precheck_fn)(const oj_args *args);

/* `families` ends with null, and each family with {0}. Null where the operator has no kernel. */
const oj_kernel *oj_kernel_find(const oj_kernel *const *families, const char *op);

bool oj_has_floating_tensor(const oj_call *call);

/* A backend's `supports`, and its `forward` and `backward`. `kernel` and `precheck` may be null. */
oj_status oj_kernel_supports(const oj_kernel *kernel, const oj_call *call, oj_support *support);
oj_status oj_kernel_run(const oj_kernel *kernel, const oj_call *call, oj_copy_fn copy,
                        oj_precheck_fn precheck);

/* A strided part of a kernel's tensor, counted in elements. */
typedef struct oj_region {
    const void *data;
    int64_t offset, strides[OJ_MAX_RANK];
} oj_region;

/* All of a contiguous tensor. */
oj_region oj_region_of(const void *data, const oj_desc *desc);

/* Copies elements of `args->dtype`. Both regions have the shape of `desc`. */
oj_status oj_copy_region(const oj_args *args, const oj_desc *desc, oj_region to, oj_region from);

/* The same between two contiguous tensors. */
oj_status oj_copy_whole(const oj_args *args, const oj_desc *desc, void *to, const void *from);

/* Fills with zeros, on the call's stream. `bytes` may be 0. */
typedef oj_status (*oj_zero_fn)(const oj_args *args, void *data, size_t bytes);

/* Of a tensor with that shape and `args->dtype`. */
static inline size_t oj_staged_bytes(const oj_args *args, const oj_desc *desc) {
    return (size_t)oj_count(desc) * oj_dtypes[args->dtype].bytes;
}

/* Takes the next `bytes` of a workspace and keeps the cursor aligned. With a null base it only counts. */
static inline void *oj_carve(void *base, size_t *cursor, size_t bytes) {
    size_t start = *cursor;
    *cursor += (bytes + 255) / 256 * 256;
    return base ? (char *)base + start : NULL;
}

#endif
