/* What a backend sees of a defined operator: its inputs, attributes and results. */
#include "harness/case/definition_reader.h"

#include "harness/case/write.h"

#include <ctype.h>

/* These names become keys of a case, names of files and parameters of Python functions. */
static bool check_name(const oj_json *json, const cJSON *node, const char *name, bool may_have_dots) {
    bool plain = *name && strlen(name) <= OJ_MAX_NAME / 8 &&
                 (isalnum((unsigned char)*name) || *name == '_') && strncmp(name, "grad.", 5) != 0 &&
                 strcmp(name, "arithmetic") != 0;
    for (const char *c = name; *c && plain; c++)
        plain = isalnum((unsigned char)*c) || *c == '_' || (may_have_dots && *c == '.');
    return plain ||
           oj_json_fail(json, node,
                        "%s cannot be a name here; expected up to %d letters, digits and underscores%s",
                        oj_quoted(name).text, OJ_MAX_NAME / 8,
                        may_have_dots ? " or dots, but not \"arithmetic\" or \"grad.\" first" : "");
}

static bool count_members(const oj_json *json, const cJSON *node, int most, int *count) {
    *count = cJSON_GetArraySize(node);
    return !node || *count <= most ||
           oj_json_fail(json, node, "there are %d %s, expected at most %d", *count, node->string, most);
}

static const cJSON *default_of(const cJSON *attr) {
    return cJSON_IsObject(attr) ? oj_json_member(attr, "default") : attr;
}

static bool read_choices(oj_reader *r, const cJSON *list, oj_attr_def *def) {
    if (!list) return true;
    if (!cJSON_IsArray(list) || !list->child) return oj_json_unexpected(r->json, list, "a list of words");
    const char **word = OJ_NEW(r->arena, const char *, cJSON_GetArraySize(list) + 1);
    def->kind = OJ_ATTR_ENUM;
    def->choices = word;
    for (const cJSON *node = list->child; node; node = node->next, word++) {
        if (!oj_json_text(r->json, node, word) || !check_name(r->json, node, *word, false)) return false;
        *word = oj_copy_text(r->arena, *word);
    }
    return true;
}

static bool read_attr_name(oj_reader *r, const cJSON *node, oj_attr_def *def) {
    static const char *const keys[] = {"default", "choices", "fuzz", NULL};
    const cJSON *value = node;
    if (!check_name(r->json, node, node->string, false)) return false;
    if (cJSON_IsObject(node) &&
        !(oj_json_object(r->json, node, keys) && oj_json_require(r->json, node, "default", &value)))
        return false;
    bool is_word = cJSON_IsString(value) && !oj_json_number(r->json, value, &(double){0});
    *def = (oj_attr_def){.name = oj_copy_text(r->arena, node->string),
                         .kind = cJSON_IsBool(value)    ? OJ_ATTR_BOOL
                                 : cJSON_IsArray(value) ? OJ_ATTR_FLOATS
                                 : is_word              ? OJ_ATTR_ENUM
                                                        : OJ_ATTR_FLOAT,
                         .fallback = cJSON_IsNull(value) ? NULL : ""};
    return value == node || read_choices(r, oj_json_member(node, "choices"), def);
}

bool oj_read_attr_names(oj_definition_reader *d) {
    oj_reader *r = d->reader;
    const cJSON *attrs = oj_json_member(d->node, "attrs");
    if (!oj_json_object(r->json, attrs, NULL) ||
        !count_members(r->json, attrs, OJ_MOST_DEFINED_ATTRS, &d->op->attr_count))
        return false;
    oj_attr_def *def = d->attrs = OJ_NEW(r->arena, oj_attr_def, d->op->attr_count + 1);
    d->op->attrs = def;
    for (const cJSON *node = attrs ? attrs->child : NULL; node; node = node->next)
        if (!read_attr_name(r, node, def++)) return false;
    return true;
}

static bool read_samples(oj_definition_reader *d, const cJSON *attr, const oj_attr_def *def,
                         oj_terms *samples) {
    const cJSON *list = cJSON_IsObject(attr) ? oj_json_member(attr, "fuzz") : NULL;
    if (!list) return true;
    if (def->kind != OJ_ATTR_INT && def->kind != OJ_ATTR_FLOAT)
        return oj_json_fail(d->reader->json, list, "\"fuzz\" goes with a number, and %s is none", def->name);
    return oj_json_list(d->reader->json, list) &&
           oj_read_term_list(d, list, def->kind == OJ_ATTR_INT ? OJ_AS_INTEGER : OJ_AS_NUMBER, samples);
}

bool oj_read_attr_defaults(oj_definition_reader *d) {
    oj_reader *r = d->reader;
    oj_problem defaults = {d->op, .attrs = OJ_NEW(r->arena, oj_attr, d->op->attr_count)};
    oj_terms *samples = OJ_NEW(r->arena, oj_terms, d->op->attr_count);
    d->op->defaults = defaults.attrs;
    d->definition->samples = samples;
    for (int i = 0; i < d->op->attr_count; i++) {
        oj_attr_def *def = &d->attrs[i];
        const cJSON *attr = oj_json_member(oj_json_member(d->node, "attrs"), def->name),
                    *node = default_of(attr);
        if (!read_samples(d, attr, def, &samples[i])) return false;
        defaults.attrs[i] = (oj_attr){sizeof(oj_attr), def->name, .kind = def->kind};
        if (!node) continue;
        if (def->kind == OJ_ATTR_ENUM && !def->choices)
            return oj_json_fail(r->json, node, "%s is a word, but no step takes it with {\"attr\": \"%s\"}",
                                def->name, def->name);
        oj_value value;
        if (!oj_read_value(r, node, (oj_property){OJ_ATTRIBUTE, def}, &value)) return false;
        oj_set_attr_value(&defaults, i, &value, 0);
        oj_text text = {0};
        oj_add_attr_value(&text, &defaults.attrs[i]);
        def->fallback = oj_text_finish(&text, r->arena);
        if (def->kind == OJ_ATTR_ENUM) def->fallback = defaults.attrs[i].text;
    }
    return true;
}

static bool read_dtype(oj_reader *r, const cJSON *node, oj_arg_def *def) {
    oj_value value = {0};
    if (!node) return true;
    bool is_wide = cJSON_IsString(node) && strcmp(node->valuestring, "compute") == 0;
    def->flags |= is_wide ? OJ_WIDE : OJ_OWN_DTYPE;
    if (!is_wide && !oj_read_value(r, node, (oj_property){OJ_TENSOR_DTYPE}, &value)) return false;
    def->dtype = (oj_dtype)value.choice;
    return true;
}

static bool read_shape(oj_definition_reader *d, const cJSON *shape, oj_arg_def *def, oj_defined_input *rule) {
    def->doc = "any shape";
    if (!shape) return true;
    rule->has_shape = true;
    if (!oj_json_list(d->reader->json, shape) || !oj_read_term_list(d, shape, OJ_IN_SHAPE, &rule->shape))
        return false;
    def->doc = oj_terms_text(d->reader->arena, &rule->shape);
    if (rule->broadcasts) def->doc = oj_format(d->reader->arena, "a shape that broadcasts to %s", def->doc);
    return true;
}

static bool read_input(oj_definition_reader *d, const cJSON *node, oj_arg_def *def, oj_defined_input *rule) {
    static const char *const keys[] = {"shape",  "broadcasts", "dtype", "fill", "range",
                                       "exempt", "optional",   "grad",  NULL};
    oj_reader *r = d->reader;
    if (!check_name(r->json, node, node->string, true) || !oj_name_tensor(d, node, node->string, -1))
        return false;
    *def = (oj_arg_def){.name = oj_copy_text(r->arena, node->string), .flags = OJ_ANY_DTYPE};
    if (cJSON_IsArray(node)) return read_shape(d, node, def, rule);
    if (!cJSON_IsObject(node))
        return oj_json_unexpected(r->json, node, "a shape such as [\"T\", 64], or an object");
    bool is_optional = false, has_gradient = true;
    oj_selector fill = {0};
    if (!oj_json_object(r->json, node, keys) ||
        !oj_json_bool(r->json, oj_json_member(node, "broadcasts"), &rule->broadcasts) ||
        !read_shape(d, oj_json_member(node, "shape"), def, rule) ||
        !read_dtype(r, oj_json_member(node, "dtype"), def) ||
        !oj_read_selector(r, oj_json_member(node, "fill"), (oj_property){OJ_FILL}, &fill) ||
        !oj_json_bool(r->json, oj_json_member(node, "optional"), &is_optional) ||
        !oj_json_bool(r->json, oj_json_member(node, "grad"), &has_gradient))
        return false;
    if (fill.fixed && fill.fixed->is_default)
        return oj_json_fail(r->json, oj_json_member(node, "fill"),
                            "a default fill needs a kind, such as \"uniform\"");
    def->fill = fill.fixed ? fill.fixed->fill : NULL;
    def->flags |= (is_optional ? OJ_OPTIONAL : 0U) | (has_gradient ? 0U : OJ_NO_GRAD);
    return true;
}

/* LIMIT or [LOWEST, LIMIT]. */
static bool read_range(oj_definition_reader *d, const cJSON *input, oj_arg_def *def, oj_defined_input *rule) {
    const oj_json *json = d->reader->json;
    const cJSON *node = oj_json_member(input, "range"), *exempt = oj_json_member(input, "exempt");
    if (!node) return !exempt || oj_json_fail(json, exempt, "\"exempt\" goes with \"range\"");
    bool is_pair = cJSON_IsArray(node);
    if (is_pair && cJSON_GetArraySize(node) != 2)
        return oj_json_unexpected(json, node, "LIMIT or [LOWEST, LIMIT]");
    if ((def->flags & (OJ_OWN_DTYPE | OJ_WIDE)) && def->dtype != OJ_I64 && def->dtype != OJ_I32)
        return oj_json_fail(json, node, "a range goes with i64 or i32; give %s a \"fill\"", def->name);
    def->flags = (def->flags & ~(unsigned)OJ_ANY_DTYPE) | OJ_INDEX;
    oj_expression *ends = OJ_NEW(d->reader->arena, oj_expression, 3);
    rule->lowest = is_pair ? &ends[0] : NULL;
    rule->limit = &ends[1];
    rule->exempt = exempt ? &ends[2] : NULL;
    return (!exempt || oj_read_expression(d, exempt, OJ_AS_INTEGER, &ends[2])) &&
           (!is_pair || oj_read_expression(d, node->child, OJ_AS_INTEGER, &ends[0])) &&
           oj_read_expression(d, is_pair ? node->child->next : node, OJ_AS_INTEGER, &ends[1]);
}

bool oj_read_defined_inputs(oj_definition_reader *d) {
    oj_reader *r = d->reader;
    const cJSON *inputs = oj_json_member(d->node, "inputs"), *first = inputs ? inputs->child : NULL;
    if (!oj_json_object(r->json, inputs, NULL) ||
        !count_members(r->json, inputs, OJ_MOST_DEFINED_TENSORS, &d->op->input_count))
        return false;
    oj_defined_input *rules = OJ_NEW(r->arena, oj_defined_input, d->op->input_count);
    d->op->inputs = d->inputs = OJ_NEW(r->arena, oj_arg_def, d->op->input_count + 1);
    d->definition->inputs = rules;
    int i = 0;
    for (const cJSON *node = first; node; node = node->next, i++)
        if (!read_input(d, node, &d->inputs[i], &rules[i])) return false;
    i = 0; /* a range may name the size of a later input */
    for (const cJSON *node = first; node; node = node->next, i++)
        if (cJSON_IsObject(node) && !read_range(d, node, &d->inputs[i], &rules[i])) return false;
    return true;
}

static bool read_updates(oj_definition_reader *d, const cJSON *updates) {
    oj_reader *r = d->reader;
    if (!updates) return true;
    if (!oj_json_object(r->json, updates, oj_arg_names(r->arena, d->inputs))) return false;
    const char **results = oj_arg_names(r->arena, d->op->outputs);
    int *inputs = OJ_NEW(r->arena, int, d->op->output_count);
    for (int i = 0; i < d->op->output_count; i++) inputs[i] = -1;
    d->op->updates = inputs;
    for (const cJSON *node = updates->child; node; node = node->next) {
        int result = 0;
        if (!oj_json_choice(r->json, node, "result", results, &result)) return false;
        if (inputs[result] >= 0)
            return oj_json_fail(r->json, node, "%s is written over two inputs", results[result]);
        inputs[result] = oj_find_tensor(d, node->string);
    }
    return true;
}

bool oj_read_defined_results(oj_definition_reader *d) {
    oj_reader *r = d->reader;
    const cJSON *list;
    if (!oj_json_require(r->json, d->node, "results", &list)) return false;
    if (!cJSON_IsArray(list) || !list->child) return oj_json_unexpected(r->json, list, "a list of names");
    if (!count_members(r->json, list, OJ_MOST_DEFINED_TENSORS, &d->op->output_count)) return false;
    oj_arg_def *outputs = OJ_NEW(r->arena, oj_arg_def, d->op->output_count + 1);
    int *results = OJ_NEW(r->arena, int, d->op->output_count), count = 0;
    d->op->outputs = outputs;
    d->definition->results = results;
    for (const cJSON *node = list->child; node; node = node->next, count++) {
        if (!oj_read_tensor_name(d, node, &results[count]) ||
            !check_name(r->json, node, node->valuestring, true))
            return false;
        if (results[count] < d->op->input_count)
            return oj_json_fail(r->json, node, "%s is an input; a result is the \"out\" of a step",
                                node->valuestring);
        for (int i = 0; i < count; i++)
            if (results[i] == results[count])
                return oj_json_fail(r->json, node, "the results name %s twice", node->valuestring);
        outputs[count] = (oj_arg_def){d->names[results[count]], .flags = OJ_KEPT | OJ_DIFFERENTIABLE};
    }
    return read_updates(d, oj_json_member(d->node, "updates"));
}
