#include "harness/case/npy.h"

#include "base/json.h"
#include "base/memory.h"
#include "harness/case/layout.h"
#include "harness/case/npy_header.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    SMALL_FILE = 64 << 10,
    HEADER_ALIGNMENT = 64,
    BLOCK = 4096,
};

static uint64_t load_word(const unsigned char *element, const oj_npy_header *header) {
    bool is_negative = header->kind == 'i' && element[header->is_big_endian ? 0 : header->width - 1] >= 0x80;
    uint64_t word = is_negative ? UINT64_MAX : 0;
    for (size_t i = 0; i < header->width; i++)
        word = word << 8 | element[header->is_big_endian ? i : header->width - 1 - i];
    return header->kind == 'b' ? word != 0 : word;
}

static void store_word(const oj_array *array, int64_t i, uint64_t word) {
    size_t width = oj_dtypes[array->desc.dtype].bytes;
    memcpy((char *)array->data + (size_t)i * width, (char *)&word + (OJ_HOST_IS_BIG_ENDIAN ? 8 - width : 0),
           width);
}

/* Byte order and width; the elements keep the file's order. */
static bool convert(const unsigned char *data, const oj_npy_header *header, const oj_array *array,
                    oj_error *error) {
    for (int64_t i = 0, count = oj_count(&array->desc); i < count; i++) {
        uint64_t word = load_word(data + (size_t)i * header->width, header);
        if (header->kind == 'u' && word > INT64_MAX)
            return oj_fail(error, "it holds %" PRIu64 ", which is beyond i64", word);
        store_word(array, i, word);
    }
    return true;
}

static bool is_native(const unsigned char *data, const oj_npy_header *header) {
    bool is_swapped = header->width > 1 && header->is_big_endian != OJ_HOST_IS_BIG_ENDIAN;
    bool is_unchecked = header->kind == 'b' || (header->kind == 'u' && header->width == 8);
    return !is_swapped && !is_unchecked && header->width == oj_dtypes[header->desc.dtype].bytes &&
           (uintptr_t)data % header->width == 0;
}

static bool check_room(const oj_desc *desc, oj_error *error) {
    size_t bytes = oj_bytes(desc);
    return bytes <= SMALL_FILE || bytes <= oj_machine_memory() / 4 ||
           oj_fail(error,
                   "converting it would take %s, over a quarter of the memory; save it in C order, "
                   "native byte order and a dtype that opjudge has",
                   oj_bytes_text(bytes).text);
}

static oj_array from_fortran_order(oj_arena *arena, const oj_array *stored) {
    int64_t strides[OJ_MAX_RANK];
    for (int axis = 0; axis < stored->desc.rank; axis++) strides[axis] = oj_span(&stored->desc, 0, axis);
    oj_array array = oj_array_new(arena, &stored->desc);
    oj_gather(&array, stored->data, strides);
    return array;
}

bool oj_npy_decode(const unsigned char *data, const oj_npy_header *header, oj_arena *arena, oj_array *array,
                   oj_error *error) {
    bool is_converted = !is_native(data, header), is_reordered = header->is_fortran && header->desc.rank > 1;
    if ((is_converted || is_reordered) && !check_room(&header->desc, error)) return false;
    oj_arena scratch = {0};
    *array = is_converted ? oj_array_new(is_reordered ? &scratch : arena, &header->desc)
                          : (oj_array){header->desc, (void *)data};
    bool ok = !is_converted || convert(data, header, array, error);
    if (ok && is_reordered) *array = from_fortran_order(arena, array);
    oj_arena_free(&scratch);
    return ok;
}

bool oj_npy_parse(const void *bytes, size_t size, oj_arena *arena, oj_array *array, oj_error *error) {
    oj_npy_header header;
    return oj_npy_read_header(bytes, size, &header, error) &&
           oj_npy_check_size(&header, size - header.offset, error) &&
           oj_npy_decode((const unsigned char *)bytes + header.offset, &header, arena, array, error);
}

int oj_choose_key(const char *const *keys, const char *key, oj_error *error) {
    enum { MOST_NAMED = 12 };
    int count = 0;
    for (; keys[count]; count++)
        if (key && strcmp(keys[count], key) == 0) return count;
    if (!key && count == 1) return 0;
    const char *closest = key ? oj_closest_word(key, keys) : NULL;
    oj_text names = {0};
    for (int i = 0; i < count && i <= MOST_NAMED; i++)
        oj_text_add(&names, "%s%s", i ? ", " : "", i < MOST_NAMED ? oj_quoted(keys[i]).text : "...");
    if (!count)
        oj_error_set(error, "it holds no tensor");
    else if (!key)
        oj_error_set(error, "it holds %d tensors; choose one with \"key\": %s", count, names.data);
    else if (closest)
        oj_error_set(error, "it has no tensor %s; did you mean %s?", oj_quoted(key).text,
                     oj_quoted(closest).text);
    else
        oj_error_set(error, "it has no tensor %s; expected %s", oj_quoted(key).text, names.data);
    free(names.data);
    return -1;
}

static void put_header(FILE *out, const oj_desc *desc) {
    const oj_dtype_info *info = &oj_dtypes[desc->dtype];
    const int kind = info->kind == OJ_FLOATING ? 'f'
                     : info->kind == OJ_TRUTH  ? 'b'
                     : info->lowest < 0        ? 'i'
                                               : 'u';
    const size_t start = 10;
    const char *order = info->bytes == 1 ? "|" : OJ_HOST_IS_BIG_ENDIAN ? ">" : "<";
    oj_text text = {0};
    oj_text_add(&text, "{'descr': '%s%c%zu', 'fortran_order': False, 'shape': (", order, kind, info->bytes);
    for (int axis = 0; axis < desc->rank; axis++)
        oj_text_add(&text, "%s%" PRId64, axis ? ", " : "", desc->shape[axis]);
    oj_text_add(&text, "%s), }", desc->rank == 1 ? "," : "");
    oj_text_add(&text, "%*s\n", (int)(HEADER_ALIGNMENT - 1 - (start + text.length) % HEADER_ALIGNMENT), "");
    fprintf(out, "%s%c%c%c%c%s", OJ_NPY_MAGIC, 1, 0, (int)(text.length & 0xff), (int)(text.length >> 8),
            text.data);
    free(text.data);
}

static void put_widened(FILE *out, const oj_array *array) {
    float block[BLOCK];
    for (int64_t first = 0, count = oj_count(&array->desc); first < count; first += BLOCK) {
        int64_t length = oj_min(BLOCK, count - first);
        for (int64_t i = 0; i < length; i++) block[i] = (float)oj_at(array, first + i);
        fwrite(block, sizeof *block, (size_t)length, out);
    }
}

/* The floating types that NumPy lacks go as f32. */
static void put_array(FILE *out, const void *contents) {
    const oj_array *array = contents;
    oj_desc desc = array->desc;
    if (desc.dtype == OJ_BF16 || oj_is_narrow(desc.dtype)) desc.dtype = OJ_F32;
    put_header(out, &desc);
    if (desc.dtype != array->desc.dtype)
        put_widened(out, array);
    else if (oj_count(&desc) > 0)
        fwrite(array->data, 1, oj_bytes(&desc), out);
}

bool oj_npy_write(const char *path, const oj_array *array, const oj_replace_rule *rule, oj_error *error) {
    return oj_write_file_under(rule, path, put_array, array, error);
}
