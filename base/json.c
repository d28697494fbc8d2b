/* From a file to a tree whose nodes know their place. */
#include "base/json_scan.h"

#include <errno.h>
#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const oj_json_limits no_limits;

static void attach_marks(const oj_json *json, cJSON *node, int *next) {
    node->valueint = (*next)++;
    if (json->marks[node->valueint].is_nan) node->valuedouble = copysign(NAN, node->valuedouble);
    for (cJSON *child = node->child; child; child = child->next) attach_marks(json, child, next);
}

static int by_key(const void *a, const void *b) {
    const cJSON *x = *(const cJSON *const *)a, *y = *(const cJSON *const *)b;
    int order = strcmp(x->string, y->string);
    return order ? order : x->valueint - y->valueint;
}

static bool check_keys_differ(const oj_json *json, const cJSON *object) {
    const cJSON **members = NULL;
    size_t count = 0, capacity = 0;
    for (const cJSON *child = object->child; child; child = child->next) {
        members = oj_grow(members, count, &capacity, sizeof(const cJSON *));
        members[count++] = child;
    }
    if (count > 1) qsort(members, count, sizeof(const cJSON *), by_key);
    bool ok = true;
    for (size_t i = 1; i < count && ok; i++)
        if (strcmp(members[i - 1]->string, members[i]->string) == 0)
            ok = oj_json_fail(json, members[i], "the key %s is repeated (first on line %d); keep one",
                              oj_quoted(members[i]->string).text, oj_json_place(json, members[i - 1]).line);
    free(members);
    return ok;
}

static bool check_objects(const oj_json *json, const cJSON *node) {
    if (cJSON_IsObject(node) && !check_keys_differ(json, node)) return false;
    for (const cJSON *child = node->child; child; child = child->next)
        if (child->child && !check_objects(json, child)) return false;
    return true;
}

static bool check_size(const char *path, size_t size, const oj_json_limits *limits, oj_error *error) {
    if (limits->bytes == 0 || size <= limits->bytes) return true;
    return oj_fail(error, "%s: the file is larger than %zu MiB%s%s", path, limits->bytes >> 20,
                   limits->advice ? "; " : "", limits->advice ? limits->advice : "");
}

bool oj_json_parse(oj_json *json, const char *path, const void *bytes, size_t size,
                   const oj_json_limits *limits, oj_error *error) {
    *json = (oj_json){.path = path, .error = error};
    if (!limits) limits = &no_limits;
    oj_json_scan scan = {0};
    bool ok = check_size(path, size, limits, error) && oj_scan_json(&scan, path, bytes, size, limits, error);
    json->marks = scan.marks;
    if (ok) json->root = cJSON_ParseWithLength(scan.text.data, scan.text.length + 1);
    free(scan.text.data);
    /* The scan has checked the grammar, which leaves cJSON one way to fail. */
    if (ok && !json->root) ok = oj_fail(error, "%s: out of memory for its %zu values", path, scan.count);
    if (ok) attach_marks(json, json->root, &(int){0});
    if (ok && check_objects(json, json->root)) return true;
    oj_json_free(json);
    return false;
}

/* A pipe has no size beforehand, so the limit is also checked as the bytes arrive. */
static bool read_all(FILE *file, const char *path, const oj_json_limits *limits, oj_text *bytes,
                     oj_error *error) {
    struct stat status;
    if (fstat(fileno(file), &status) == 0 && !check_size(path, (size_t)status.st_size, limits, error))
        return false;
    char block[1 << 16];
    do {
        oj_text_add_bytes(bytes, block, fread(block, 1, sizeof block, file));
        if (ferror(file)) return oj_fail(error, "%s: cannot read it: %s", path, strerror(errno));
        if (!check_size(path, bytes->length, limits, error)) return false;
    } while (!feof(file));
    return true;
}

bool oj_json_read(oj_json *json, const char *path, const oj_json_limits *limits, oj_error *error) {
    *json = (oj_json){0};
    FILE *file = fopen(path, "rbe");
    if (!file) return oj_fail(error, "%s: cannot open it: %s", path, strerror(errno));
    oj_text bytes = {0};
    bool ok = read_all(file, path, limits ? limits : &no_limits, &bytes, error);
    fclose(file);
    ok = ok && oj_json_parse(json, path, bytes.data, bytes.length, limits, error);
    free(bytes.data);
    return ok;
}

void oj_json_free(oj_json *json) {
    /* The C library would keep a large tree's many small blocks for the rest of the run. */
    bool is_large = json->marks && malloc_usable_size(json->marks) > 1 << 20;
    cJSON_Delete(json->root);
    free(json->marks);
    if (is_large) malloc_trim(0);
    *json = (oj_json){0};
}

oj_place oj_json_place(const oj_json *json, const cJSON *node) {
    oj_json_mark mark = json->marks[node->valueint];
    return (oj_place){json->path, mark.line, (int)mark.column};
}

void oj_json_error(const oj_json *json, const cJSON *node, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(json->error->text, sizeof json->error->text, format, args);
    va_end(args);
    oj_place place = oj_json_place(json, node);
    if (json->context) oj_error_prefix(json->error, "%s", json->context);
    oj_error_prefix(json->error, "%s:%d:%d", place.path, place.line, place.column);
}
