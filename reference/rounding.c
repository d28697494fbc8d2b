#include "reference/ball.h"

oj_rounding oj_rounding_for(oj_dtype storage, unsigned declared, bool worst, bool integers) {
    bool wide = storage == OJ_F64, truncates = declared & OJ_TRUNCATES;
    oj_rounding now = {.storage = storage,
                       .declared = declared,
                       .worst = worst,
                       .integers = integers,
                       .root_copies = 1,
                       .u = wide ? 0x1p-52 : 0x1p-24,
                       .tiny = wide ? DBL_MIN : FLT_MIN,
                       .huge = wide ? DBL_MAX : FLT_MAX};
    /* The half types fit in TF32 as they are. */
    if ((declared & OJ_TF32) && storage == OJ_F32) now.factor_u = ldexp(truncates ? 2 : 1, -OJ_TF32_DIGITS);
    now.sum_u = now.u;
    now.sum_huge = now.huge;
    if ((declared & OJ_HALF_ACCUMULATOR) && oj_is_half(storage)) {
        now.sum_u = ldexp(1, -oj_dtypes[storage].digits);
        now.sum_huge = oj_dtypes[storage].highest;
        now.sum_dropped_bits = DBL_MANT_DIG - oj_dtypes[storage].digits;
    } else if (truncates && !wide) {
        now.sum_dropped_bits = DBL_MANT_DIG - FLT_MANT_DIG;
    }
    if ((declared & OJ_HALF_PARTIAL_SUMS) && oj_is_half(storage)) now.part_u = oj_half_ulp(storage, 1);
    now.sum_loss = cbrt(now.sum_u);
    if (truncates) now.sum_u *= 2;
    return now;
}
