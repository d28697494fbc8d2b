/* Runs of f16 or bf16 to and from f32, rounding to nearest even. */
#ifndef OJ_CPU_HALF_H
#define OJ_CPU_HALF_H

#include "base/dtype.h"
#include "cpu/real.h"

/* Each instruction set has its own, in staging.c. */
#define oj_widen_halves OJ_JOIN(oj_widen_halves_, OJ_ISA)
#define oj_narrow_to_halves OJ_JOIN(oj_narrow_to_halves_, OJ_ISA)

void oj_widen_halves(float *to, const uint16_t *from, oj_dtype dtype, int64_t count);
void oj_narrow_to_halves(uint16_t *to, const float *from, oj_dtype dtype, int64_t count);

#endif
