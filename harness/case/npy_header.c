#include "harness/case/npy_header.h"

#include "base/json.h"

#include <ctype.h>

typedef struct cursor {
    const unsigned char *at, *end;
    oj_error *error;
} cursor;

static void skip_space(cursor *c) {
    while (c->at < c->end && isspace(*c->at)) c->at++;
}

static bool take(cursor *c, const char *token) {
    size_t length = strlen(token);
    skip_space(c);
    if ((size_t)(c->end - c->at) < length || memcmp(c->at, token, length) != 0) return false;
    c->at += length;
    return true;
}

static bool damaged(cursor *c, const char *expected) {
    return oj_fail(c->error, "the header is damaged, expected %s", expected);
}

static bool take_string(cursor *c, char *string, size_t capacity) {
    if (!take(c, "'") && !take(c, "\"")) return false;
    const unsigned char *close = memchr(c->at, c->at[-1], (size_t)(c->end - c->at));
    if (!close || (size_t)(close - c->at) >= capacity) return false;
    memcpy(string, c->at, (size_t)(close - c->at));
    string[close - c->at] = '\0';
    c->at = close + 1;
    return true;
}

bool oj_npy_set_type(oj_npy_header *header, const char *descr, oj_error *error) {
    static const struct {
        const char *code;
        oj_dtype dtype;
    } types[] = {{"f2", OJ_F16}, {"f4", OJ_F32},  {"f8", OJ_F64},  {"i1", OJ_I8},   {"i2", OJ_I32},
                 {"i4", OJ_I32}, {"i8", OJ_I64},  {"u1", OJ_U8},   {"u2", OJ_I32},  {"u4", OJ_I64},
                 {"u8", OJ_I64}, {"b1", OJ_BOOL}, {"V2", OJ_BF16}, {"f1", OJ_E5M2}, {"V1", OJ_UNNAMED_BYTES}};
    /* Our readers of other formats name the dtypes that NumPy has no code for. */
    int named = oj_find_word(descr, oj_dtype_names);
    if (named >= 0 && oj_is_coded((oj_dtype)named)) {
        header->desc.dtype = (oj_dtype)named;
        header->kind = 'V';
        header->width = 1;
        return true;
    }
    const char *code = descr + (*descr && strchr("<>|=", *descr));
    for (int i = 0; i < OJ_LENGTH(types); i++) {
        if (strcmp(code, types[i].code) != 0) continue;
        header->desc.dtype = types[i].dtype;
        header->kind = code[0];
        header->width = (size_t)(code[1] - '0');
        header->is_big_endian = *descr == '>' || (*descr != '<' && OJ_HOST_IS_BIG_ENDIAN);
        return true;
    }
    return oj_fail(
        error,
        "its type is %s, expected float8, float16, bfloat16, float32, float64, an integer type or bool",
        oj_quoted(descr).text);
}

static bool read_descr(cursor *c, oj_npy_header *header) {
    char descr[32];
    if (take(c, "[")) return oj_fail(c->error, "it holds records, expected a plain array of numbers");
    if (!take_string(c, descr, sizeof descr)) return damaged(c, "a type after 'descr'");
    return oj_npy_set_type(header, descr, c->error);
}

static bool read_order(cursor *c, oj_npy_header *header) {
    header->is_fortran = take(c, "True");
    return header->is_fortran || take(c, "False") || damaged(c, "True or False after 'fortran_order'");
}

static bool read_shape(cursor *c, oj_npy_header *header) {
    oj_desc *desc = &header->desc;
    if (!take(c, "(")) return damaged(c, "a tuple after 'shape'");
    for (bool separated = true; !take(c, ")"); separated = take(c, ",")) {
        if (!separated || c->at == c->end || !isdigit(*c->at)) return damaged(c, "sizes in 'shape'");
        if (desc->rank == OJ_MAX_RANK) return oj_fail(c->error, "it has more than %d axes", OJ_MAX_RANK);
        int64_t *size = &desc->shape[desc->rank++];
        for (; c->at < c->end && isdigit(*c->at); c->at++)
            *size = oj_min(*size * 10 + (*c->at - '0'), OJ_MAX_ELEMENTS + 1);
        take(c, "L"); /* as Python 2 wrote a long */
    }
    return oj_shape_fits(desc) || oj_fail(c->error, "it has more than 2^40 elements");
}

static bool read_dictionary(cursor *c, oj_npy_header *header) {
    static const char *const keys[] = {"descr", "fortran_order", "shape", NULL};
    static bool (*const readers[])(cursor *, oj_npy_header *) = {read_descr, read_order, read_shape};
    const char *expected = "'descr', 'fortran_order' and 'shape', once each";
    unsigned seen = 0;
    if (!take(c, "{")) return damaged(c, "a dictionary");
    for (bool separated = true; !take(c, "}"); separated = take(c, ",")) {
        char name[32];
        int key =
            separated && take_string(c, name, sizeof name) && take(c, ":") ? oj_find_word(name, keys) : -1;
        if (key < 0 || (seen & OJ_BIT(key))) return damaged(c, expected);
        seen |= OJ_BIT(key);
        if (!readers[key](c, header)) return false;
    }
    skip_space(c);
    return (seen == OJ_BIT(OJ_LENGTH(readers)) - 1 && c->at == c->end) || damaged(c, expected);
}

static bool check_magic(const unsigned char *bytes, size_t size, oj_error *error) {
    if (size < 8 || memcmp(bytes, OJ_NPY_MAGIC, 6) != 0)
        return oj_fail(error, "it is not a .npy file, nor .safetensors, .npz or .pt");
    return (bytes[6] >= 1 && bytes[6] <= 3 && bytes[7] == 0) ||
           oj_fail(error, "it has .npy version %d.%d, expected 1.0, 2.0 or 3.0", bytes[6], bytes[7]);
}

bool oj_npy_read_header(const unsigned char *bytes, size_t size, oj_npy_header *header, oj_error *error) {
    if (!check_magic(bytes, size, error)) return false;
    size_t start = bytes[6] == 1 ? 10 : 12, length = 0;
    for (size_t i = start - 1; i >= 8 && start <= size; i--) length = length << 8 | bytes[i];
    if (start + length > size) return oj_fail(error, "it ends within its header");
    *header = (oj_npy_header){.desc.present = true, .offset = start + length};
    return read_dictionary(&(cursor){bytes + start, bytes + header->offset, error}, header);
}

bool oj_npy_check_size(const oj_npy_header *header, size_t size, oj_error *error) {
    size_t expected = (size_t)oj_count(&header->desc) * header->width;
    return size == expected || oj_fail(error, "it has %zu bytes of data, expected %zu for shape %s", size,
                                       expected, oj_shape_text(&header->desc).text);
}
