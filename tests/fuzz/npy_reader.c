/* Any bytes as a .npy file: either a message, or an array whose every element can be read. */
#include "harness/case/npy.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    oj_arena arena = {0};
    oj_array array;
    oj_error error = {""};
    if (oj_npy_parse(bytes, size, &arena, &array, &error)) {
        const oj_dtype_info *info = &oj_dtypes[array.desc.dtype];
        require((size_t)oj_count(&array.desc) <= size, "no more elements than bytes", "");
        for (int64_t i = 0; i < oj_count(&array.desc); i++) {
            volatile double value = oj_at(&array, i);
            require(array.desc.dtype != OJ_BOOL || value <= 1, "an element is within its dtype", info->name);
        }
    } else {
        require(error.text[0], "a refusal has a message", "");
    }
    oj_arena_free(&arena);
    return 0;
}
