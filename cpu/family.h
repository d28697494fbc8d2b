/* What a family's file includes. The file is a template (real.h), and ends with its table:
 *
 *     OJ_CPU_KERNELS(unary) = {{"relu", OJ_TYPED(forward), OJ_TYPED(backward)}, {0}};
 *
 * With the default staging every floating tensor is a contiguous array of `real`. The values of
 * OJ_INDEX inputs have been checked. a * b + c is never fused: write v_fma. */
#ifndef OJ_CPU_FAMILY_H
#define OJ_CPU_FAMILY_H

#include "cpu/threads.h"
#include "cpu/vector_math.h"
#include "kernels/kernel.h"

#define OJ_CPU_KERNELS(family) const oj_kernel OJ_TYPED(oj_cpu_##family)[]

/* The backend's oj_zero_fn. */
static inline oj_status oj_cpu_zero(const oj_args *args, void *data, size_t bytes) {
    (void)args;
    if (bytes > 0) memset(data, 0, bytes);
    return OJ_OK;
}

#endif
