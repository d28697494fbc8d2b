#include "base/dtype.h"

static const oj_dtype_info e2m1 = {"e2m1", OJ_NARROW, 0, {OJ_DL_E2M1, 4, 1}, 2, 0, -6, 6},
                           i4 = {"i4", OJ_INTEGER, 0, {kDLInt, 4, 1}, 3, 0, -8, 7},
                           u4 = {"u4", OJ_INTEGER, 0, {kDLUInt, 4, 1}, 4, 0, 0, 15};

#define OJ_PACKS(format) &(format)
const oj_dtype_info oj_dtypes[OJ_DTYPE_COUNT] = {
#include "base/dtype_rows.h"
};

const char *const oj_dtype_names[] = {"f32", "f64",    "f16",  "bf16", "i32",    "i64",  "u8",   "bool",
                                      "i8",  "e4m3fn", "e5m2", "e8m0", "e2m1x2", "i4x2", "u4x2", NULL};
