/* Runs an oj_elementwise. */
#ifndef OJ_CPU_ELEMENTWISE_H
#define OJ_CPU_ELEMENTWISE_H

#include "kernels/elementwise.h"

/* `count` elements of y from `first`. Operand k starts at its element at[k], and moves on or repeats. */
typedef struct oj_stretch {
    int64_t first, count, at[OJ_SWEEP_OPERANDS];
    bool moves[OJ_SWEEP_OPERANDS];
} oj_stretch;

/* Covers y with stretches, on several threads. */
void oj_each_stretch(const oj_elementwise *job, void (*compute)(const oj_elementwise *job, oj_stretch s));

/* The `integers` of every pointwise kernel. */
oj_status oj_cpu_integers(const oj_args *args);

#endif
