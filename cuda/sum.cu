/* The sweep of plain elements, compiled once for all the families that need it. */
#include "cuda/sweep.cuh"

namespace {

template <class T>
oj_status sum(const oj_args *args, const oj_sweep &sweep, const void *x, void *result, double scale,
              void *copy) {
    return oj_sweep_sum<T>(args, sweep, oj_elements<T>{{sweep, 0, x}, (T *)copy}, result, scale);
}

} // namespace

oj_status oj_cuda_sum(const oj_args *args, const oj_sweep &sweep, const void *x, void *result, double scale,
                      void *copy) {
    oj_dtype dtype = args->p->dtype;
    return (dtype == OJ_F64    ? sum<double>
            : dtype == OJ_F16  ? sum<oj_f16>
            : dtype == OJ_BF16 ? sum<oj_bf16>
                               : sum<float>)(args, sweep, x, result, scale, copy);
}
