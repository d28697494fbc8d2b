/* Any bytes as a .npy or .safetensors file: either a message, or an array whose every element can be
 * read. What comes out of a .npz or .pt file is a .npy file too. */
#include "harness/case/npy.h"
#include "harness/case/safetensors.h"
#include "tests/fuzz/target.h"

static void check(bool is_read, const oj_array *array, size_t size, const oj_error *error) {
    require(is_read || error->text[0], "a refusal has a message", "");
    if (!is_read) return;
    require((size_t)oj_count(&array->desc) <= size, "no more elements than bytes", "");
    for (int64_t i = 0; i < oj_count(&array->desc); i++) {
        volatile double value = oj_at(array, i);
        require(array->desc.dtype != OJ_BOOL || value <= 1, "an element is within its dtype", "bool");
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    oj_arena arena = {0};
    oj_array array;
    oj_error error = {""};
    oj_safetensors file;
    if (!oj_looks_like_safetensors(bytes, size)) {
        check(oj_npy_parse(bytes, size, &arena, &array, &error), &array, size, &error);
    } else if (oj_safetensors_open(&file, bytes, size, &error)) {
        check(oj_safetensors_read(&file, NULL, &arena, &array, &error), &array, size, &error);
        for (const cJSON *entry = file.header.root->child; entry; entry = entry->next)
            check(oj_safetensors_read(&file, entry->string, &arena, &array, &error), &array, size, &error);
        oj_json_free(&file.header);
    } else {
        check(false, NULL, size, &error);
    }
    oj_arena_free(&arena);
    return 0;
}
