/* Comes first in a file whose kernels switch between many rules. The long rules are then called, since
 * inlining them everywhere takes the compiler minutes. A file whose time goes to stages defines
 * OJ_INLINE_STAGES before it. */
#ifndef OJ_ENGINE_CALLS_CUH
#define OJ_ENGINE_CALLS_CUH

#include "base/rule.h"

#ifdef __CUDA_ARCH__
#undef OJ_RULE
#undef OJ_INLINE_RULE
#define OJ_RULE __host__ __device__ __noinline__ inline
#define OJ_INLINE_RULE static __host__ __device__ inline
#ifndef OJ_INLINE_STAGES
#undef OJ_ALWAYS_INLINE
#define OJ_ALWAYS_INLINE static OJ_RULE
#endif
#endif

#endif
