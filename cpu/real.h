/* The parameters of a template: a file that is compiled once for each instruction set and compute type. */
#ifndef OJ_CPU_REAL_H
#define OJ_CPU_REAL_H

#include <float.h>
#include <math.h>
#include <stdint.h>

/* For tools that read a file without the build's flags. */
#ifndef OJ_ISA
#define OJ_ISA portable
#define OJ_REAL_BITS 32
#endif

#define OJ_JOIN_NOW(a, b) a##b
#define OJ_JOIN(a, b) OJ_JOIN_NOW(a, b)

#if OJ_REAL_BITS == 32
typedef float real;
typedef int32_t real_bits;
#define OJ_REAL_DTYPE OJ_F32
#define OJ_REAL_MAX FLT_MAX
#define OJ_BY_TYPE(f32, f64) f32
#else
typedef double real;
typedef int64_t real_bits;
#define OJ_REAL_DTYPE OJ_F64
#define OJ_REAL_MAX DBL_MAX
#define OJ_BY_TYPE(f32, f64) f64
#endif

/* OJ_TYPED(relu) is relu_f32_avx2, and so on: what a stack trace should show for a kernel. */
#define OJ_TYPED(name) OJ_JOIN(OJ_JOIN(name, OJ_BY_TYPE(_f32_, _f64_)), OJ_ISA)

/* libm's function for `real`: OJ_LIBM(sqrt)(x). */
#define OJ_LIBM(name) OJ_BY_TYPE(name##f, name)

/* For vector helpers, and for functions that are specialized by a constant argument. */
#define OJ_INLINE static inline __attribute__((always_inline))

#endif
