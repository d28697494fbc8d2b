/* Marks the functions that the CUDA engine compiles for the GPU too, so that a rule is written once. They
 * keep to what C and C++ have in common, and allocate nothing. */
#ifndef OJ_BASE_RULE_H
#define OJ_BASE_RULE_H

/* OJ_RULE stands before a function's declaration and its definition; the engine includes the file that has
 * it. OJ_INLINE_RULE stands for `static inline`. */
#if defined(OJ_IN_ENGINE) && defined(__CUDACC__)
#define OJ_RULE __host__ __device__ inline
#define OJ_INLINE_RULE static OJ_RULE
#elif defined(OJ_IN_ENGINE)
#define OJ_RULE inline
#define OJ_INLINE_RULE static inline
#else
#define OJ_RULE
#define OJ_INLINE_RULE static inline
#endif

/* A ball that crosses a call goes through memory, which costs more than most rules. */
#define OJ_ALWAYS_INLINE __attribute__((always_inline)) OJ_INLINE_RULE

#endif
