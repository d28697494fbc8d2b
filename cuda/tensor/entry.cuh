/* A family F on tensor cores defines `extern "C" const oj_kernel oj_tensor_F[]`. A call that its plan
 * declines goes to the kernels of cuda/F.cu. */
#ifndef OJ_CUDA_TENSOR_ENTRY_CUH
#define OJ_CUDA_TENSOR_ENTRY_CUH

#include "cuda/steps.cuh"

template <oj_status (*phase)(oj_steps *), oj_multiply_fn multiply = nullptr> struct oj_tensor_steps {
    static oj_status plan(const oj_args *args, oj_support *support) {
        if (support) support->arithmetic |= args->p->dtype == OJ_F32 ? OJ_TF32 | OJ_TRUNCATES : OJ_TRUNCATES;
        oj_steps steps = {args, OJ_AS_GIVEN, multiply, support};
        return phase(&steps);
    }
    static oj_status run(const oj_args *args) { return plan(args, nullptr); }
    static constexpr oj_kernel kernel(const char *op) { return {op, run, run, plan, OJ_AS_GIVEN}; }
};

/* Each matrix takes a tile of its own, so many tiny ones are better off without. */
inline bool oj_fills_tiles(int64_t batches, int64_t rows, int64_t columns) {
    return batches < 256 || rows * columns >= 256;
}

#endif
