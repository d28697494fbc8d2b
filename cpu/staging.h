/* What the backend does around a kernel, compiled for each instruction set. */
#ifndef OJ_CPU_STAGING_H
#define OJ_CPU_STAGING_H

#include "kernels/kernel.h"

typedef struct oj_cpu_staging {
    oj_copy_fn copy;
    oj_precheck_fn check_indices;
} oj_cpu_staging;

extern const oj_cpu_staging oj_cpu_staging_portable, oj_cpu_staging_avx2, oj_cpu_staging_avx512;

#endif
