/* Finds case files and keeps what they hold. */
#include "base/random.h"
#include "harness/case/read.h"
#include "harness/case/shipped.h"
#include "harness/case/tensor_file.h"

#include <dirent.h>
#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

static const oj_json_limits limits = {
    .bytes = OJ_MAX_FILE_BYTES,
    .nodes = (size_t)2 * OJ_MAX_INLINE_VALUES,
    .bulk_key = "data",
    .bulk_values = OJ_MAX_INLINE_VALUES,
    .advice = "keep large tensors in .npy files, as {\"file\": \"x.npy\"}",
};

typedef struct open_array {
    oj_array array;
    struct open_array *next;
} open_array;

typedef struct own_table {
    const oj_op_table *table;
    struct own_table *next;
} own_table;

struct oj_suite_files {
    own_table *tables;                /* of the files and cases that define operators */
    void *visited, *defining, *names; /* trees of tsearch: two of identities, and one of sources */
    oj_tensor_files tensors;
    open_array *arrays;
    size_t found;    /* case files met so far, a second time included */
    uint64_t digest; /* of the cases' JSON */
};

typedef struct identity {
    dev_t device;
    ino_t inode;
} identity;

static int by_identity(const void *a, const void *b) {
    const identity *x = a, *y = b;
    if (x->device != y->device) return x->device < y->device ? -1 : 1;
    return (x->inode > y->inode) - (x->inode < y->inode);
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const oj_source *)a)->header.name, ((const oj_source *)b)->header.name);
}

/* Returns the entry that the tree has for this key, which is `entry` if it is new. */
static const void *remember(void **tree, const void *entry, int (*compare)(const void *, const void *)) {
    const void *const *node = tsearch(entry, tree, compare);
    if (!node) oj_out_of_memory(sizeof entry);
    return *node;
}

static struct oj_suite_files *files_of(oj_suite *suite) {
    if (!suite->files) suite->files = OJ_NEW(&suite->arena, struct oj_suite_files, 1);
    return suite->files;
}

static const identity *identity_of(oj_suite *suite, const struct stat *status) {
    return oj_duplicate(&suite->arena, &(identity){status->st_dev, status->st_ino}, sizeof(identity));
}

/* A file or a folder that is reached twice, by two arguments or through a link, counts once. */
static bool is_first_visit(oj_suite *suite, const struct stat *status) {
    const identity *id = identity_of(suite, status);
    return remember(&files_of(suite)->visited, id, by_identity) == id;
}

bool oj_suite_open_array(oj_suite *suite, const char *path, const char *key, const oj_array **array,
                         oj_error *error) {
    open_array *opened = OJ_NEW(&suite->arena, open_array, 1);
    if (!oj_tensor_file_read(&files_of(suite)->tensors, path, key, &suite->arena, &opened->array, error))
        return false;
    struct stat status;
    if (stat(path, &status) == 0) is_first_visit(suite, &status);
    opened->next = files_of(suite)->arrays;
    suite->files->arrays = opened;
    *array = &opened->array;
    return true;
}

static bool add_case(oj_suite *suite, const oj_op_table *ops, oj_json *json, const cJSON *node,
                     int position) {
    oj_source *source;
    if (!oj_read_case(suite, ops, json, node, position, &source)) return false;
    const oj_source *first = remember(&files_of(suite)->names, source, by_name);
    if (first != source)
        return oj_json_fail(json, node, "the case at %s:%d:%d has this name too; give each its own",
                            first->place.path, first->place.line, first->place.column);
    suite->sources = oj_grow(suite->sources, suite->count, &suite->capacity, sizeof(oj_source *));
    suite->sources[suite->count++] = source;
    return true;
}

static bool is_one_case(const cJSON *root) {
    static const char *const keys[] = {"op", "steps", "inputs", "name"};
    for (int i = 0; i < OJ_LENGTH(keys); i++)
        if (oj_json_member(root, keys[i])) return !oj_json_member(root, "cases");
    return false;
}

bool oj_suite_read_operators(oj_suite *suite, oj_json *json, const cJSON *object, const oj_op_table **table) {
    const cJSON *operators = oj_json_member(object, "operators");
    if (!operators) return true;
    if (!oj_read_definitions(&suite->arena, json, operators, false, table)) return false;
    own_table *own = OJ_NEW(&suite->arena, own_table, 1);
    *own = (own_table){*table, files_of(suite)->tables};
    suite->files->tables = own;
    return true;
}

oj_op_table oj_suite_own_ops(const oj_suite *suite, oj_arena *arena) {
    const own_table *first = suite->files ? suite->files->tables : NULL;
    int count = 0;
    for (const own_table *own = first; own; own = own->next) count += own->table->count;
    oj_op_table all = {.ops = OJ_NEW(arena, const oj_op *, count)};
    for (const own_table *own = first; own; own = own->next)
        for (int i = 0; i < own->table->count; i++) all.ops[all.count++] = own->table->ops[i];
    return all;
}

bool oj_suite_has_op(const oj_suite *suite, const char *name) {
    for (const own_table *own = suite->files ? suite->files->tables : NULL; own; own = own->next)
        if (oj_table_find(own->table, name)) return true;
    return oj_table_find(suite->ops, name);
}

static bool check_document(const oj_json *json) {
    static const char *const keys[] = {"version", "operators", "cases", "unfinished", "$schema", NULL};
    return oj_read_version(json, json->root) && oj_json_object(json, json->root, keys);
}

static bool add_document(oj_suite *suite, oj_json *json) {
    if (!suite->ops && !oj_suite_define(suite, NULL, 0, json->error)) return false;
    const oj_op_table *ops = suite->ops;
    const cJSON *cases = json->root;
    if (is_one_case(json->root)) return add_case(suite, ops, json, json->root, 1);
    if (cJSON_IsObject(json->root)) {
        if (!check_document(json) || !oj_suite_read_operators(suite, json, json->root, &ops)) return false;
        const char *unfinished = NULL;
        if (!oj_json_text(json, oj_json_member(json->root, "unfinished"), &unfinished)) return false;
        if (unfinished) suite->unfinished = oj_copy_text(&suite->arena, unfinished);
        if (ops != suite->ops && !oj_json_member(json->root, "cases")) return true;
        if (!oj_json_require(json, json->root, "cases", &cases)) return false;
    }
    if (!cJSON_IsArray(cases)) return oj_json_unexpected(json, cases, "a list of cases");
    int position = 0;
    for (const cJSON *node = cases->child; node; node = node->next)
        if (!add_case(suite, ops, json, node, ++position)) return false;
    return true;
}

static uint64_t digest_of(const cJSON *node) {
    uint64_t digest = oj_random((uint64_t)node->type, oj_double_bits(node->valuedouble));
    if (node->string) digest = oj_random_key(digest, node->string);
    if (node->valuestring) digest = oj_random_key(digest, node->valuestring);
    for (const cJSON *child = node->child; child; child = child->next)
        digest = oj_random(digest, digest_of(child));
    return digest;
}

static bool define_from(oj_suite *suite, const char *path, oj_error *error) {
    oj_json json;
    if (!oj_json_read(&json, oj_copy_text(&suite->arena, path), &limits, error)) return false;
    const cJSON *operators;
    bool ok = oj_json_object(&json, json.root, NULL) && (is_one_case(json.root) || check_document(&json)) &&
              oj_json_require(&json, json.root, "operators", &operators) &&
              oj_suite_read_operators(suite, &json, json.root, &suite->ops);
    struct stat status;
    if (stat(path, &status) == 0)
        remember(&files_of(suite)->defining, identity_of(suite, &status), by_identity);
    files_of(suite)->digest += digest_of(json.root);
    oj_json_free(&json);
    return ok;
}

bool oj_suite_define(oj_suite *suite, const char *const *paths, size_t count, oj_error *error) {
    bool ok = oj_shipped_operators(&suite->ops, error);
    for (size_t i = 0; i < count && ok; i++) ok = define_from(suite, paths[i], error);
    return ok;
}

static bool consume(oj_suite *suite, oj_json *json) {
    files_of(suite)->digest += digest_of(json->root);
    bool ok = add_document(suite, json);
    oj_json_free(json);
    return ok;
}

bool oj_suite_parse(oj_suite *suite, const char *path, const void *bytes, size_t size, oj_error *error) {
    oj_json json;
    return oj_json_parse(&json, oj_copy_text(&suite->arena, path), bytes, size, &limits, error) &&
           consume(suite, &json);
}

static bool load(oj_suite *suite, const char *path, bool is_named, oj_error *error);

static int is_visible(const struct dirent *entry) {
    return entry->d_name[0] != '.';
}

/* By bytes, whatever the locale. */
static int by_file_name(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

static bool load_folder(oj_suite *suite, const char *path, oj_error *error) {
    struct dirent **entries;
    int count = scandir(path, &entries, is_visible, by_file_name);
    if (count < 0) return oj_fail(error, "%s: cannot read the folder: %s", path, strerror(errno));
    const char *slash = path[strlen(path) - 1] == '/' ? "" : "/";
    bool ok = true;
    for (int i = 0; i < count; i++) {
        ok = ok &&
             load(suite, oj_format(&suite->arena, "%s%s%s", path, slash, entries[i]->d_name), false, error);
        free(entries[i]);
    }
    free(entries);
    return ok;
}

static bool has_json_extension(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && (strcasecmp(dot, ".json") == 0 || strcasecmp(dot, ".jsonc") == 0);
}

static bool load(oj_suite *suite, const char *path, bool is_named, oj_error *error) {
    const char *slash = strrchr(path, '/');
    bool is_wanted = is_named || has_json_extension(path);
    struct stat status;
    if (stat(path, &status) != 0)
        return !is_wanted || oj_fail(error, "%s: cannot open it: %s", path, strerror(errno));
    if (!S_ISDIR(status.st_mode) &&
        (!is_wanted || strcmp(slash ? slash + 1 : path, OJ_KNOWN_FAILURES_FILE) == 0))
        return true;
    if (!is_first_visit(suite, &status)) {
        suite->files->found++;
        return true;
    }
    if (S_ISDIR(status.st_mode)) return load_folder(suite, path, error);
    suite->files->found++;
    oj_json json;
    return oj_json_read(&json, path, &limits, error) && consume(suite, &json);
}

bool oj_suite_load(oj_suite *suite, const char *path, oj_error *error) {
    size_t found = files_of(suite)->found;
    struct stat status;
    if (!load(suite, oj_copy_text(&suite->arena, path), true, error)) return false;
    return suite->files->found > found || stat(path, &status) != 0 || !S_ISDIR(status.st_mode) ||
           oj_fail(error, "%s: this folder has no case files (*.json or *.jsonc)", path);
}

bool oj_suite_reads(const oj_suite *suite, const char *path) {
    struct stat status;
    if (!suite->files || stat(path, &status) != 0) return false;
    identity id = {status.st_dev, status.st_ino};
    return tfind(&id, &suite->files->visited, by_identity) ||
           tfind(&id, &suite->files->defining, by_identity);
}

uint64_t oj_suite_digest(const oj_suite *suite) {
    uint64_t sum = suite->files->digest;
    for (const open_array *opened = suite->files->arrays; opened; opened = opened->next) {
        const oj_array *array = &opened->array;
        uint64_t digest = array->desc.dtype;
        for (size_t i = 0, size = oj_bytes(&array->desc); i < size; i++)
            digest = oj_random(digest, ((const unsigned char *)array->data)[i]);
        sum += digest;
    }
    return sum;
}

static void keep(void *entry) {
    (void)entry; /* it is in the arena */
}

void oj_suite_free(oj_suite *suite) {
    if (suite->files) {
        oj_tensor_files_close(&suite->files->tensors);
        tdestroy(suite->files->visited, keep);
        tdestroy(suite->files->defining, keep);
        tdestroy(suite->files->names, keep);
    }
    free(suite->sources);
    oj_arena_free(&suite->arena);
    *suite = (oj_suite){0};
}

int64_t oj_combination_count(const oj_source *source) {
    return source->combinations;
}
