/* What the built-in backends share between the public call and a kernel: validation against the
 * operator's definition, and staging, which spares a kernel the layouts and dtypes that it does
 * not want to know about. No arithmetic is shared. */
#ifndef OJ_KERNELS_KERNEL_H
#define OJ_KERNELS_KERNEL_H

#include "ops/op.h"

#include <opjudge/backend.h>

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
} oj_args;

typedef enum oj_staging {
    /* Tensors arrive contiguous, floating ones in the compute dtype (f32 for the half types), and
     * indices as i64. */
    OJ_WIDENED,
    /* The same, but a floating tensor keeps its dtype, unless it is an OJ_PARAMETER input, the
     * gradient of one, or listed in `wide_outputs` or `wide_grads`. */
    OJ_AS_STORED,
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
} oj_kernel;

/* Copies between two tensors of one shape and any strides, converting between a half type and f32
 * (to nearest even) or from i32 to i64. It queues on the call's stream. */
typedef oj_status (*oj_copy_fn)(const oj_call *call, const DLTensor *to, const DLTensor *from);

/* Runs between staging and the kernel; its failure is the call's. */
typedef oj_status (*oj_precheck_fn)(const oj_args *args);

/* `families` ends with null, and each family with {0}. Null where the operator has no kernel. */
const oj_kernel *oj_kernel_find(const oj_kernel *const *families, const char *op);

/* A backend's `supports`, and its `forward` and `backward`. `kernel` and `precheck` may be null. */
oj_status oj_kernel_supports(const oj_kernel *kernel, const oj_call *call, oj_support *support);
oj_status oj_kernel_run(const oj_kernel *kernel, const oj_call *call, oj_copy_fn copy,
                        oj_precheck_fn precheck);

/* Takes the next `bytes` of a workspace and keeps the cursor aligned. With a null base it only counts. */
static inline void *oj_carve(void *base, size_t *cursor, size_t bytes) {
    size_t start = *cursor;
    *cursor += (bytes + 255) / 256 * 256;
    return base ? (char *)base + start : NULL;
}

#endif
