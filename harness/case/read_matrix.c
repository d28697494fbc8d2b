/* A case's matrix: what each key sets, its values, and how they are spelled in a check's id. */
#include "harness/case/read.h"

#include "harness/case/spelling.h"

#include <stdlib.h>

static void add_terms(oj_text *text, const oj_source *source, const oj_value *value, oj_property property) {
    for (int i = 0; i < value->count; i++) {
        const oj_term *term = &value->terms[i];
        if (i > 0) oj_text_add(text, ",");
        if (property.kind == OJ_GRADS)
            oj_json_add_string(text, source->slot_names[(int)term->value]);
        else if (term->size)
            oj_json_add_string(text, term->size->name);
        else
            oj_json_add_number(text, term->value);
    }
}

/* Made from the value, not from the file's text, so that every spelling gives the same id. */
static const char *make_label(oj_reader *r, const oj_value *value, oj_property property, bool is_list) {
    const char *const *choices = oj_property_choices(property, &(int){0});
    oj_text text = {0};
    if (value->fill)
        oj_add_fill(&text, value->fill, !value->is_default);
    else if (value->is_default)
        return "null";
    else if (choices)
        return choices[value->choice];
    else {
        if (is_list) oj_text_add(&text, "[");
        add_terms(&text, r->source, value, property);
        if (is_list) oj_text_add(&text, "]");
    }
    char *label = oj_text_finish(&text, r->arena);
    if (*label != '"') return label;
    label[strlen(label) - 1] = '\0';
    return label + 1;
}

static int by_label(const void *a, const void *b) {
    const oj_value *x = *(const oj_value *const *)a, *y = *(const oj_value *const *)b;
    int order = strcmp(x->label, y->label);
    return order ? order : (x > y) - (x < y);
}

static bool check_labels_differ(oj_reader *r, const oj_matrix_key *key) {
    oj_arena scratch = {0};
    const oj_value **sorted = OJ_NEW(&scratch, const oj_value *, key->count), *repeated = NULL;
    for (int64_t i = 0; i < key->count; i++) sorted[i] = &key->values[i];
    qsort(sorted, (size_t)key->count, sizeof(const oj_value *), by_label);
    for (int64_t i = 1; i < key->count && !repeated; i++)
        if (strcmp(sorted[i - 1]->label, sorted[i]->label) == 0) repeated = sorted[i];
    oj_arena_free(&scratch);
    return !repeated || oj_reader_fail(r, repeated->place, "the matrix lists %.200s twice for %s",
                                       repeated->label, oj_quoted(key->name).text);
}

static bool read_star(oj_reader *r, const cJSON *node, oj_property property, oj_matrix_key *key) {
    int count;
    const char *const *choices = oj_property_choices(property, &count);
    if (!choices)
        return oj_json_fail(r->json, node,
                            "\"*\" is for an enumeration, a boolean, a layout or a dtype; "
                            "list the values of %s",
                            oj_quoted(key->name).text);
    oj_value *values = OJ_NEW(r->arena, oj_value, count);
    for (int i = 0; i < count; i++)
        values[i] = (oj_value){.place = oj_json_place(r->json, node), .label = choices[i], .choice = i};
    key->values = values;
    key->count = count;
    return true;
}

static bool too_many(oj_reader *r, const cJSON *node) {
    return oj_json_fail(r->json, node,
                        "the matrix has more than %d combinations, the most that a run may have",
                        OJ_MAX_COMBINATIONS);
}

static bool read_values(oj_reader *r, const cJSON *node, oj_property property, oj_matrix_key *key) {
    if (cJSON_IsString(node) && strcmp(node->valuestring, "*") == 0) return read_star(r, node, property, key);
    if (!cJSON_IsArray(node) || !node->child)
        return oj_json_unexpected(r->json, node, "a list of values, or \"*\"");
    if (cJSON_GetArraySize(node) > OJ_MAX_COMBINATIONS) return too_many(r, node);
    oj_value *values = OJ_NEW(r->arena, oj_value, cJSON_GetArraySize(node));
    key->values = values;
    for (const cJSON *item = node->child; item; item = item->next) {
        oj_value *value = &values[key->count++];
        if (!oj_read_value(r, item, property, value)) return false;
        value->label = make_label(r, value, property, cJSON_IsArray(item));
        if (strlen(value->label) > OJ_MAX_NAME)
            return oj_json_fail(r->json, item,
                                "this value takes %zu bytes of a check's id, expected at most %d",
                                strlen(value->label), OJ_MAX_NAME);
    }
    return check_labels_differ(r, key);
}

bool oj_read_sizes(oj_reader *r) {
    oj_source *source = r->source;
    if (!oj_json_object(r->json, r->matrix, NULL)) return false;
    int count = cJSON_GetArraySize(r->matrix);
    if (count > OJ_MAX_MATRIX_KEYS)
        return oj_json_fail(r->json, r->matrix, "the matrix has %d keys, expected at most %d", count,
                            OJ_MAX_MATRIX_KEYS);
    source->keys = OJ_NEW(r->arena, oj_matrix_key, count);
    for (const cJSON *node = count ? r->matrix->child : NULL; node; node = node->next) {
        oj_matrix_key *key = &source->keys[source->key_count++];
        key->name = oj_copy_text(r->arena, node->string);
        if (oj_is_size_name(key->name) && !read_values(r, node, (oj_property){OJ_SIZE}, key)) return false;
    }
    return true;
}

/* Something that a matrix key can set. The key is OWNER.NAME, or NAME without an owner. */
typedef struct target {
    const char *owner, *name;
    oj_property property;
    oj_selector *selector;
    oj_tensor_source *tensor;
} target;

typedef struct targets {
    target *items;
    size_t count, capacity;
} targets;

static void add_target(targets *all, target t) {
    all->items = oj_grow(all->items, all->count, &all->capacity, sizeof t);
    all->items[all->count++] = t;
}

static void add_tensor_targets(targets *all, oj_tensor_source *t, bool is_input) {
    add_target(all, (target){t->name, "layout", {OJ_LAYOUT}, &t->layout, t});
    add_target(all, (target){t->name, "fill", {OJ_FILL}, &t->fill, t});
    add_target(all, (target){t->name, "shape", {OJ_SHAPE}, &t->shape, t});
    add_target(all, (target){t->name, "dtype", {OJ_TENSOR_DTYPE}, &t->dtype, t});
    if (is_input) add_target(all, (target){t->name, "present", {OJ_PRESENT}, &t->present, t});
}

static targets list_targets(oj_source *source) {
    targets all = {0};
    add_target(&all, (target){NULL, "dtype", {OJ_CASE_DTYPE}, &source->dtype});
    add_target(&all, (target){NULL, "grads", {OJ_GRADS}, &source->grads});
    for (oj_step_source *step = source->steps; step < source->steps + source->step_count; step++)
        for (int i = 0; step->op->attrs[i].name; i++) {
            const oj_attr_def *def = &step->op->attrs[i];
            add_target(&all, (target){step->name, def->name, {OJ_ATTRIBUTE, def}, &step->attrs[i]});
        }
    for (int i = 0; i < source->input_count; i++) add_tensor_targets(&all, &source->inputs[i], true);
    for (int i = 0; i < source->upstream_count; i++) add_tensor_targets(&all, &source->upstreams[i], false);
    return all;
}

static bool names_target(const char *key, const target *t) {
    if (!t->owner) return strcmp(key, t->name) == 0;
    size_t length = strlen(t->owner);
    return strncmp(key, t->owner, length) == 0 && key[length] == '.' &&
           strcmp(key + length + 1, t->name) == 0;
}

static bool unknown_key(oj_reader *r, const cJSON *node, const targets *all) {
    const char **names = OJ_NEW(r->arena, const char *, all->count + 1);
    for (size_t i = 0; i < all->count; i++) {
        const target *t = &all->items[i];
        names[i] = t->owner ? oj_format(r->arena, "%s.%s", t->owner, t->name) : t->name;
    }
    if (oj_closest_word(node->string, names))
        return oj_json_unknown(r->json, node, "matrix key", node->string, names);
    return oj_json_fail(
        r->json, node,
        "unknown matrix key %s; expected %s, dtype, grads, a capitalised size, or INPUT.layout, "
        ".fill, .shape, .dtype or .present",
        oj_quoted(node->string).text, oj_is_program(r->source) ? "OUT.attribute" : "an attribute");
}

static bool is_taken(const target *t) {
    if (t->property.kind == OJ_FILL && t->tensor->values) return true;
    return t->selector->fixed || (t->property.kind == OJ_LAYOUT && t->tensor->stride_count >= 0);
}

static bool read_key(oj_reader *r, const cJSON *node, const targets *all, oj_matrix_key *key) {
    const target *t = all->items;
    while (t < all->items + all->count && !names_target(key->name, t)) t++;
    if (t == all->items + all->count) return unknown_key(r, node, all);
    if (is_taken(t))
        return oj_json_fail(r->json, node, "%s is in the matrix, but the case also fixes it; keep one",
                            oj_quoted(key->name).text);
    t->selector->key = key;
    if (t->tensor && !t->tensor->is_declared) {
        t->tensor->is_declared = true;
        t->tensor->place = oj_json_place(r->json, node);
    }
    return read_values(r, node, t->property, key);
}

/* The last key changes fastest. */
static bool count_combinations(oj_reader *r) {
    oj_source *source = r->source;
    for (int i = source->key_count - 1; i >= 0; i--) {
        oj_matrix_key *key = &source->keys[i];
        if (oj_is_size_name(key->name) && !r->size_is_used[i])
            return oj_json_fail(r->json, oj_json_member(r->matrix, key->name),
                                "the size %s is used in no shape and no attribute",
                                oj_quoted(key->name).text);
        key->period = source->combinations;
        source->combinations *= key->count;
        if (source->combinations > OJ_MAX_COMBINATIONS) return too_many(r, r->matrix);
    }
    return true;
}

bool oj_read_matrix(oj_reader *r) {
    r->source->combinations = 1;
    if (r->source->key_count == 0) return true;
    targets all = list_targets(r->source);
    oj_matrix_key *key = r->source->keys;
    bool ok = true;
    for (const cJSON *node = r->matrix->child; node && ok; node = node->next, key++)
        ok = oj_is_size_name(key->name) || read_key(r, node, &all, key);
    free(all.items);
    return ok && count_combinations(r);
}
