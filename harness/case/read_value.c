/* The value of one property, wherever it is written: in its own place or in the matrix. */
#include "harness/case/read.h"

#include "harness/case/spelling.h"

#include <strings.h>

static const char *const booleans[] = {"false", "true", NULL};

bool oj_read_name(oj_reader *r, const cJSON *node, const char **name) {
    const char *text = NULL;
    if (!oj_json_text(r->json, node, &text)) return false;
    if (!text) return true;
    if (!*text || strlen(text) > OJ_MAX_NAME)
        return oj_json_fail(r->json, node, "%s has %zu bytes, expected 1 to %d", oj_json_subject(node).text,
                            strlen(text), OJ_MAX_NAME);
    *name = oj_copy_text(r->arena, text);
    return true;
}

const char *const *oj_property_choices(oj_property property, int *count) {
    const char *const *names = NULL;
    switch (property.kind) {
    case OJ_CASE_DTYPE:
    case OJ_TENSOR_DTYPE: *count = OJ_BF16 + 1; return oj_dtype_names;
    case OJ_LAYOUT: names = oj_layout_names; break;
    case OJ_PRESENT: names = booleans; break;
    default: break;
    }
    if (property.attr && property.attr->kind == OJ_ATTR_BOOL) names = booleans;
    if (property.attr && property.attr->kind == OJ_ATTR_ENUM) names = property.attr->choices;
    if (names == oj_dtype_names) { /* "*" leaves out those that a backend has to name */
        *count = OJ_BOOL + 1;
        return names;
    }
    for (*count = 0; names && names[*count];) ++*count;
    return names;
}

static bool read_dtype(oj_reader *r, const cJSON *node, const char *const *names, int *choice) {
    const char *word = "";
    if (!oj_json_text(r->json, node, &word)) return false;
    *choice = oj_find_word(oj_dtype_spelling(word), names);
    if (*choice >= 0) return true;
    if (strcasecmp(word, "float") == 0 || strcasecmp(word, "int") == 0)
        return oj_json_fail(r->json, node, "%s has 32 bits in PyTorch and 64 in NumPy; write %c32 or %c64",
                            oj_quoted(word).text, *word | 0x20, *word | 0x20);
    return oj_json_fail(r->json, node,
                        "unknown dtype %s; expected f32, f64, f16, bf16, i32, i64, u8, bool, i8, e4m3fn, "
                        "e5m2, e8m0, e2m1x2, i4x2 or u4x2",
                        oj_quoted(word).text);
}

static bool read_choice(oj_reader *r, const cJSON *node, oj_property property, int *choice) {
    int count;
    const char *const *names = oj_property_choices(property, &count);
    if (names == booleans) {
        bool flag = false;
        if (!oj_json_bool(r->json, node, &flag)) return false;
        *choice = flag;
        return true;
    }
    if (property.kind == OJ_LAYOUT) return oj_json_choice(r->json, node, "layout", names, choice);
    if (property.attr && !(property.attr->flags & OJ_DTYPE_NAME))
        return oj_json_choice(r->json, node, property.attr->name, names, choice);
    if (!read_dtype(r, node, names, choice)) return false;
    return property.kind != OJ_CASE_DTYPE || oj_is_floating((oj_dtype)*choice) ||
           oj_json_unexpected(r->json, node, "f32, f64, f16 or bf16; other dtypes go on a tensor");
}

static bool read_number(oj_reader *r, const cJSON *node, oj_property property, double *number) {
    bool is_shape = property.kind == OJ_SHAPE;
    if (!is_shape &&
        !(property.attr && (property.attr->kind == OJ_ATTR_INT || property.attr->kind == OJ_ATTR_INTS)))
        return oj_json_number(r->json, node, number);
    int64_t integer = 0, most = is_shape ? OJ_MAX_ELEMENTS : OJ_JSON_MAX_INTEGER;
    if (!oj_json_integer(r->json, node, is_shape ? 0 : -most, most, &integer)) return false;
    *number = (double)integer;
    return true;
}

/* The position of the matrix key that `word` names, or -1. */
static int find_size(const oj_reader *r, const char *word) {
    const char *names[OJ_MAX_MATRIX_KEYS + 1] = {0};
    for (int i = 0; i < r->source->key_count; i++)
        names[i] = oj_is_size_name(r->source->keys[i].name) ? r->source->keys[i].name : "\n";
    return oj_find_word(word, names);
}

static bool read_term(oj_reader *r, const cJSON *node, oj_property property, oj_term *term) {
    const char *word = cJSON_IsString(node) && property.kind != OJ_SIZE ? node->valuestring : NULL;
    int key = word ? find_size(r, word) : -1;
    if (key < 0) {
        if (read_number(r, node, property, &term->value)) return true;
        if (!word || !oj_is_size_name(word)) return false;
        return oj_json_fail(r->json, node, "the size %s has no values; list them in the matrix",
                            oj_quoted(word).text);
    }
    term->size = &r->source->keys[key];
    r->size_is_used[key] = true;
    for (const cJSON *item = oj_json_member(r->matrix, term->size->name)->child; item; item = item->next)
        if (!read_number(r, item, property, &(double){0})) return false;
    return true;
}

/* A list of up to `most` terms; where `most` is 0, one term. */
static bool read_terms(oj_reader *r, const cJSON *node, oj_property property, int most, oj_value *value) {
    bool is_list = most > 0 && cJSON_IsArray(node);
    value->count = is_list ? cJSON_GetArraySize(node) : 1;
    if (is_list && value->count > most)
        return oj_json_fail(r->json, node, "%s has %d %s, expected at most %d", oj_json_subject(node).text,
                            value->count, property.attr ? "values" : "axes", most);
    oj_term *terms = OJ_NEW(r->arena, oj_term, value->count);
    value->terms = terms;
    const cJSON *item = is_list ? node->child : node;
    for (int i = 0; i < value->count; i++, item = item->next)
        if (!read_term(r, item, property, &terms[i])) return false;
    return true;
}

static bool read_grads(oj_reader *r, const cJSON *node, oj_value *value) {
    const oj_source *source = r->source;
    if (!cJSON_IsArray(node)) return oj_json_unexpected(r->json, node, "a list of inputs, such as [\"x\"]");
    const char **names = OJ_NEW(r->arena, const char *, source->input_count + 1);
    memcpy(names, source->slot_names, (size_t)source->input_count * sizeof *names);
    oj_term *slots = OJ_NEW(r->arena, oj_term, source->input_count);
    value->terms = slots;
    for (const cJSON *item = node->child; item; item = item->next) {
        int slot = 0;
        if (!oj_json_choice(r->json, item, "input", names, &slot)) return false;
        for (int i = 0; i < value->count; i++)
            if (slots[i].value == slot)
                return oj_json_fail(r->json, item, "grads names %s twice", oj_quoted(names[slot]).text);
        slots[value->count++].value = slot;
    }
    if (value->count == 0 || source->backward >= 0) return true;
    return oj_json_fail(r->json, node, "gradients are wanted, but %s",
                        source->header.expect_reject ? "a call that is rejected has no backward pass"
                                                     : "the program has no \"backward\" to start from");
}

bool oj_read_value(oj_reader *r, const cJSON *node, oj_property property, oj_value *value) {
    *value = (oj_value){.place = oj_json_place(r->json, node)};
    bool has_default = property.attr || property.kind == OJ_FILL || property.kind == OJ_GRADS;
    if (cJSON_IsNull(node) && has_default) {
        value->is_default = true;
        return true;
    }
    if (oj_property_choices(property, &(int){0})) return read_choice(r, node, property, &value->choice);
    switch (property.kind) {
    case OJ_FILL: return oj_read_fill(r, node, value);
    case OJ_GRADS: return read_grads(r, node, value);
    case OJ_SHAPE: return oj_json_list(r->json, node) && read_terms(r, node, property, OJ_MAX_RANK, value);
    default: {
        bool takes_list =
            property.attr && (property.attr->kind == OJ_ATTR_INTS || property.attr->kind == OJ_ATTR_FLOATS);
        return read_terms(r, node, property, takes_list ? OJ_MAX_ATTR_VALUES : 0, value);
    }
    }
}

bool oj_read_selector(oj_reader *r, const cJSON *node, oj_property property, oj_selector *selector) {
    if (!node || cJSON_IsNull(node)) return true;
    oj_value *value = OJ_NEW(r->arena, oj_value, 1);
    selector->fixed = value;
    return oj_read_value(r, node, property, value);
}
