/* The names and the numbers in a definition: its tensors, and expressions in its sizes and attributes. */
#include "harness/case/definition_reader.h"

#include <search.h>

typedef struct named_tensor {
    const char *name;
    int tensor;
} named_tensor;

static int by_name(const void *a, const void *b) {
    return strcmp(((const named_tensor *)a)->name, ((const named_tensor *)b)->name);
}

int oj_find_tensor(const oj_definition_reader *d, const char *name) {
    named_tensor *const *found = tfind(&(named_tensor){name}, &d->by_name, by_name);
    return found ? (*found)->tensor : -1;
}

bool oj_name_tensor(oj_definition_reader *d, const cJSON *node, const char *name, int tensor) {
    if (oj_find_tensor(d, name) >= 0)
        return oj_json_fail(d->reader->json, node, "%s already names an input or an earlier result",
                            oj_quoted(name).text);
    if (tensor < 0) {
        tensor = d->definition->tensor_count++;
        d->names = oj_grow(d->names, (size_t)tensor + 1, &d->name_capacity, sizeof *d->names);
        d->names[tensor + 1] = NULL;
    }
    named_tensor *entry = OJ_NEW(d->reader->arena, named_tensor, 1);
    *entry = (named_tensor){oj_copy_text(d->reader->arena, name), tensor};
    d->names[tensor] = entry->name;
    if (!tsearch(entry, &d->by_name, by_name)) oj_out_of_memory(sizeof *entry);
    return true;
}

bool oj_read_tensor_name(oj_definition_reader *d, const cJSON *node, int *tensor) {
    const char *name = "";
    if (!oj_json_text(d->reader->json, node, &name)) return false;
    *tensor = oj_find_tensor(d, name);
    return *tensor >= 0 || oj_json_unknown(d->reader->json, node, "input or earlier result", name,
                                           d->names ? d->names : (const char *[]){NULL});
}

typedef struct lookup {
    oj_definition_reader *d;
    oj_term_use use;
} lookup;

static int use_attr(const lookup *l, int attr, oj_error *error) {
    oj_attr_def *def = &l->d->attrs[attr];
    if (def->kind == OJ_ATTR_FLOAT && l->use != OJ_AS_NUMBER) def->kind = OJ_ATTR_INT;
    if (def->kind == OJ_ATTR_FLOAT || def->kind == OJ_ATTR_INT || def->kind == OJ_ATTR_BOOL) return attr;
    oj_error_set(error, "the attribute %s is not a number", def->name);
    return -1;
}

static int find_variable(void *context, const char *name, oj_error *error) {
    const lookup *l = context;
    oj_definition_reader *d = l->d;
    int attr = oj_attr_position(d->op, name), size = 0, *count = &d->definition->size_count;
    if (attr >= 0) return use_attr(l, attr, error);
    while (size < *count && strcmp(d->sizes[size], name) != 0) size++;
    if (size == *count && l->use == OJ_IN_SHAPE && size < OJ_MOST_SIZES)
        d->sizes[(*count)++] = oj_copy_text(d->reader->arena, name);
    if (size < *count) return d->op->attr_count + size;
    if (l->use == OJ_IN_SHAPE)
        oj_error_set(error, "there are more than %d named sizes", OJ_MOST_SIZES);
    else
        oj_error_set(error, "\"%s\" is no attribute, and no size in an input's shape", name);
    return -1;
}

bool oj_read_attr_reference(oj_definition_reader *d, const cJSON *node, int *attr) {
    static const char *const keys[] = {"attr", NULL};
    const oj_json *json = d->reader->json;
    const char *names[OJ_MOST_DEFINED_ATTRS + 1] = {0};
    for (int i = 0; i < d->op->attr_count; i++) names[i] = d->attrs[i].name;
    const cJSON *name;
    return oj_json_object(json, node, keys) && oj_json_require(json, node, "attr", &name) &&
           oj_json_choice(json, name, "attribute", names, attr);
}

bool oj_read_expression(oj_definition_reader *d, const cJSON *node, oj_term_use use, oj_expression *out) {
    const oj_json *json = d->reader->json;
    const char *text = cJSON_IsString(node) ? node->valuestring : NULL;
    double number = cJSON_IsTrue(node);
    int64_t whole = 0, most = use == OJ_IN_SHAPE ? OJ_MAX_ELEMENTS : OJ_JSON_MAX_INTEGER;
    int attr = 0;
    if (cJSON_IsObject(node)) {
        if (!oj_read_attr_reference(d, node, &attr)) return false;
        text = d->attrs[attr].name;
    } else if (use == OJ_AS_NUMBER
                   ? cJSON_IsBool(node) || oj_json_number(json, node, &number)
                   : oj_json_integer(json, node, use == OJ_IN_SHAPE ? 0 : -most, most, &whole)) {
        *out = oj_expression_of_number(d->reader->arena, use == OJ_AS_NUMBER ? number : (double)whole);
        return true;
    }
    oj_error cause;
    return text &&
           (oj_expression_parse(d->reader->arena, text, find_variable, &(lookup){d, use}, out, &cause) ||
            oj_json_fail(json, node, "%s", cause.text));
}

bool oj_read_term_list(oj_definition_reader *d, const cJSON *node, oj_term_use use, oj_terms *out) {
    const cJSON *rest = node->child;
    int before = 0;
    for (; rest && !(cJSON_IsString(rest) && strcmp(rest->valuestring, "...") == 0); rest = rest->next)
        before++;
    int count = cJSON_GetArraySize(node) - (rest != NULL);
    int most = use == OJ_IN_SHAPE ? OJ_MAX_RANK : OJ_MAX_ATTR_VALUES;
    if (count > most)
        return oj_json_fail(d->reader->json, node, "%s has %d %s, expected at most %d",
                            oj_json_subject(node).text, count, use == OJ_IN_SHAPE ? "axes" : "values", most);
    oj_expression *items = OJ_NEW(d->reader->arena, oj_expression, count);
    *out = (oj_terms){rest, rest ? before : 0, items, count};
    for (const cJSON *item = node->child; item; item = item->next)
        if (item != rest && !oj_read_expression(d, item, use, items++)) return false;
    return true;
}
