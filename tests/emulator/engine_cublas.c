/* engine/cublas.c for the emulator. OPJUDGE_EMULATED_CUBLAS gives it a fault: it is `absent`, or in `f64` or
 * in `bf16` its products are a quarter too large. */
#include "engine/cublas.h"
#include "engine/runtime.h"

#include <stdlib.h>

static bool has_fault(const char *name) {
    const char *fault = getenv("OPJUDGE_EMULATED_CUBLAS");
    return fault && strcmp(fault, name) == 0;
}

static double factor(const oj_gemm *g, const oj_gemm_operand *side, int64_t m, int64_t line, int64_t k) {
    int64_t i = m * side->step + k * side->pitch + line;
    return g->narrow ? oj_load(side->data, OJ_BF16, i) : ((const double *)side->data)[i];
}

bool oj_cublas_multiply(const oj_gemm *g) {
    if (has_fault("absent") || !oj_before_launch()) return false;
    if (g->left.pitch < g->height || g->right.pitch < g->width || g->product.pitch < g->width) abort();
    const double gain = has_fault(g->narrow ? "bf16" : "f64") ? 1.25 : 1;
    for (int64_t m = 0; m < g->count; m++)
        for (int64_t i = 0; i < g->height; i++)
            for (int64_t j = 0; j < g->width; j++) {
                double sum = 0;
                for (int64_t k = 0; k < g->depth; k++)
                    sum += factor(g, &g->left, m, i, k) * factor(g, &g->right, m, j, k);
                oj_store((void *)g->product.data, g->narrow ? OJ_F32 : OJ_F64,
                         m * g->product.step + i * g->product.pitch + j, gain * sum);
            }
    oj_after_launch(cudaSuccess);
    return true;
}
