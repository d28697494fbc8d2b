#include "harness/case/shipped.h"

#include "config.h"
#include "harness/case/read.h"

#include <pthread.h>

/* The text of each file. */
static const char *const files[] = {
#include "definitions/embedded.h"
    NULL};

static oj_arena arena;
static const oj_op_table *shipped;
static oj_error failure;

static bool read_file(const char *text) {
    oj_json json;
    if (!oj_json_parse(&json, "(shipped)", text, strlen(text), NULL, &failure)) return false;
    bool ok = oj_read_definitions(&arena, &json, oj_json_member(json.root, "operators"), true, &shipped);
    oj_json_free(&json);
    return ok;
}

/* A build with only some families goes without the files that need others. */
static void read_files(void) {
    shipped = oj_primitives();
    for (const char *const *file = files; *file && shipped; file++)
        if (!read_file(*file) && OJ_ALL_FAMILIES) shipped = NULL;
}

bool oj_shipped_operators(const oj_op_table **table, oj_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_files);
    *table = shipped;
    if (!shipped) *error = failure;
    return shipped;
}
