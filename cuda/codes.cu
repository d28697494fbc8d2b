/* One kernel serves every pair of dtypes, with or without scales. It needs no hardware for any format. */
#include "cuda/codes.cuh"

namespace {

__global__ void convert_codes(oj_conversion conversion) {
    OJ_GRID_LOOP(i, conversion.count) oj_convert(&conversion, i);
}

} // namespace

oj_status oj_cuda_convert(const oj_args *args, const oj_conversion &conversion) {
    return oj_launch(args->call, convert_codes, oj_grid_for(conversion.count), conversion);
}
