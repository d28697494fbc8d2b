/* Any bytes as a case file: either a message that says where, or cases that survive the writer. */
#include "harness/case/write.h"
#include "harness/plan/plan.h"
#include "tests/fuzz/target.h"
#include "tests/unit/same_case.h"

enum { MOST_COMBINATIONS = 256, MOST_MEMORY = 32 << 10 };

/* The linker sends the reader here, so that no path that the fuzzer makes up is opened. */
bool __wrap_oj_tensor_file_read(void *files, const char *path, const char *key, oj_arena *arena,
                                oj_array *array, oj_error *error);
bool __wrap_oj_tensor_file_read(void *files, const char *path, const char *key, oj_arena *arena,
                                oj_array *array, oj_error *error) {
    (void)files;
    (void)key;
    oj_desc desc = oj_desc_make((oj_dtype)(strlen(path) % OJ_DTYPE_COUNT), 2, (int64_t[]){2, 3});
    *array = oj_array_new(arena, &desc);
    for (int i = 0; i < oj_count(&desc); i++) oj_store(array->data, desc.dtype, i, i % 3);
    return strstr(path, ".npy") || oj_fail(error, "not a .npy file");
}

static void check_round_trip(const oj_item *item, bool keep_fills) {
    oj_arena arena = {0};
    oj_suite again = {0};
    oj_case first, second;
    oj_error error = {""};
    require(oj_resolve(item->source, item->combination, &arena, &first, &error) == OJ_RESOLVED,
            "a planned item resolves", error.text);
    const char *text = oj_case_text(&arena, &first, &(oj_write_options){.keep_fills = keep_fills});
    bool is_read = oj_suite_parse(&again, "again.json", text, strlen(text), &error) &&
                   oj_resolve(again.sources[0], 0, &arena, &second, &error) == OJ_RESOLVED;
    require(is_read, error.text, text);
    const char *difference = oj_case_difference(&first, 0, &second, 0);
    require(!difference, difference, text);
    oj_suite_free(&again);
    oj_arena_free(&arena);
}

static bool check_suite(const oj_suite *suite, size_t salt, oj_error *error) {
    int64_t combinations = 0;
    for (size_t i = 0; i < suite->count; i++) combinations += oj_combination_count(suite->sources[i]);
    if (combinations > MOST_COMBINATIONS) return true;
    oj_plan plan;
    if (!oj_plan_make(&plan, suite, &(oj_selection){.large = true}, error)) return false;
    const oj_item *item = plan.count > 0 ? &plan.items[salt / 2 % plan.count] : NULL;
    if (item && item->memory <= MOST_MEMORY) check_round_trip(item, salt % 2);
    oj_plan_free(&plan);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    oj_suite suite = {0};
    oj_error error = {""};
    if (!oj_suite_parse(&suite, "case.json", bytes, size, &error) || !check_suite(&suite, size, &error))
        require(strncmp(error.text, "case.json:", 10) == 0 && error.text[10] >= '1' && error.text[10] <= '9',
                "the message starts with a place", error.text);
    oj_suite_free(&suite);
    return 0;
}
