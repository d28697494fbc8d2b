#include "harness/case/safetensors.h"

#include "harness/case/npy.h"
#include "harness/case/npy_header.h"

#include <inttypes.h>

enum { LENGTH_BYTES = 8 };

static const oj_json_limits limits = {.bytes = 100 << 20, .nodes = 4 << 20};

/* The format's names, and NumPy's for the same types. */
static const char *const types[] = {"F64", "F32", "F16", "BF16", "I64",     "I32",     "I16",     "I8", "U64",
                                    "U32", "U16", "U8",  "BOOL", "F8_E4M3", "F8_E5M2", "F8_E8M0", "F4", NULL};
static const char *const codes[] = {"<f8", "<f4", "<f2", "<V2", "<i8",    "<i4",  "<i2",  "i1",    "<u8",
                                    "<u4", "<u2", "u1",  "b1",  "e4m3fn", "e5m2", "e8m0", "e2m1x2"};

bool oj_looks_like_safetensors(const unsigned char *bytes, size_t size) {
    return size > LENGTH_BYTES && memcmp(bytes + 4, "\0\0\0\0{", 5) == 0;
}

static bool is_tensor(const cJSON *entry) {
    return strcmp(entry->string, "__metadata__") != 0;
}

static bool read_range(const oj_json *json, const cJSON *entry, int64_t *begin, int64_t *end) {
    const cJSON *offsets;
    if (!oj_json_object(json, entry, NULL) || !oj_json_require(json, entry, "data_offsets", &offsets))
        return false;
    if (!cJSON_IsArray(offsets) || cJSON_GetArraySize(offsets) != 2)
        return oj_json_unexpected(json, offsets, "two offsets");
    return oj_json_integer(json, offsets->child, 0, INT64_MAX, begin) &&
           oj_json_integer(json, offsets->child->next, *begin, INT64_MAX, end);
}

/* A file that was cut is refused whichever tensor is asked for. */
static bool check_ranges(const oj_safetensors *file, oj_error *error) {
    if (!oj_json_object(&file->header, file->header.root, NULL)) return false;
    for (const cJSON *entry = file->header.root->child; entry; entry = entry->next) {
        int64_t begin = 0, end = 0;
        if (is_tensor(entry) && !read_range(&file->header, entry, &begin, &end)) return false;
        if ((size_t)end > file->size)
            return oj_fail(error, "it is cut short: it has %zu bytes of data, and %s ends at %" PRId64,
                           file->size, oj_quoted(entry->string).text, end);
    }
    return true;
}

bool oj_safetensors_open(oj_safetensors *file, const void *bytes, size_t size, oj_error *error) {
    const unsigned char *start = bytes;
    uint64_t length = 0;
    for (int i = LENGTH_BYTES - 1; i >= 0 && size >= LENGTH_BYTES; i--) length = length << 8 | start[i];
    if (size < LENGTH_BYTES || length > size - LENGTH_BYTES)
        return oj_fail(error, "it ends within its header: it is cut short, or no .safetensors file");
    *file = (oj_safetensors){.data = start + LENGTH_BYTES + length, .size = size - LENGTH_BYTES - length};
    if (!oj_json_parse(&file->header, "its header", start + LENGTH_BYTES, length, &limits, error))
        return false;
    if (check_ranges(file, error)) return true;
    oj_json_free(&file->header);
    return false;
}

static const cJSON *find_entry(const oj_json *json, const char *key, oj_error *error) {
    const cJSON *entry = key ? oj_json_member(json->root, key) : NULL;
    if (entry && is_tensor(entry)) return entry;
    oj_arena scratch = {0};
    const char **keys = OJ_NEW(&scratch, const char *, cJSON_GetArraySize(json->root) + 1);
    int count = 0;
    for (const cJSON *each = json->root->child; each; each = each->next)
        if (is_tensor(each)) keys[count++] = each->string;
    int chosen = oj_choose_key(keys, key, error);
    entry = chosen < 0 ? NULL : oj_json_member(json->root, keys[chosen]);
    oj_arena_free(&scratch);
    return entry;
}

static bool read_header(const oj_json *json, const cJSON *entry, oj_npy_header *header) {
    const cJSON *dtype, *shape;
    int type = 0;
    if (!oj_json_require(json, entry, "dtype", &dtype) ||
        !oj_json_choice(json, dtype, "dtype", types, &type) ||
        !oj_json_require(json, entry, "shape", &shape) || !oj_json_list(json, shape))
        return false;
    oj_desc *desc = &header->desc;
    for (const cJSON *size = shape->child; size; size = size->next) {
        if (desc->rank == OJ_MAX_RANK)
            return oj_json_fail(json, shape, "a shape has more than %d axes", OJ_MAX_RANK);
        if (!oj_json_integer(json, size, 0, OJ_MAX_ELEMENTS, &desc->shape[desc->rank++])) return false;
    }
    if (!oj_shape_fits(desc)) return oj_json_fail(json, shape, "a shape has more than 2^40 elements");
    if (!oj_npy_set_type(header, codes[type], json->error)) return false;
    if (!oj_is_packed(desc->dtype)) return true;
    /* The file counts values, and opjudge counts bytes. */
    if (desc->rank == 0 || desc->shape[desc->rank - 1] % 2)
        return oj_json_unexpected(json, shape, "a last axis that holds pairs of values");
    desc->shape[desc->rank - 1] /= 2;
    return true;
}

bool oj_safetensors_read(oj_safetensors *file, const char *key, oj_arena *arena, oj_array *array,
                         oj_error *error) {
    oj_json *json = &file->header;
    json->error = error;
    const cJSON *entry = find_entry(json, key, error);
    oj_npy_header header = {.desc.present = true};
    int64_t begin = 0, end = 0;
    if (!entry || !read_header(json, entry, &header) || !read_range(json, entry, &begin, &end)) return false;
    return oj_npy_check_size(&header, (size_t)(end - begin), error) &&
           oj_npy_decode(file->data + begin, &header, arena, array, error);
}
