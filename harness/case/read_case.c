/* One case of a file. */
#include "harness/case/read.h"

#include <strings.h>

static bool read_text(oj_reader *r, const cJSON *node, const char **out) {
    if (!oj_json_text(r->json, node, out)) return false;
    if (node) *out = oj_copy_text(r->arena, *out);
    return true;
}

static bool read_tags(oj_reader *r, const cJSON *node, oj_case *header) {
    if (!oj_json_list(r->json, node)) return false;
    for (const cJSON *item = node ? node->child : NULL; item; item = item->next) {
        const char *tag = "";
        if (!oj_json_text(r->json, item, &tag)) return false;
        header->large |= strcasecmp(tag, "large") == 0;
        header->weak |= strcasecmp(tag, "weak") == 0;
    }
    return true;
}

static bool read_opset(oj_reader *r, const cJSON *node, oj_case *header) {
    int64_t opset = 0;
    if (!oj_json_integer(r->json, node, 1, INT16_MAX, &opset)) return false;
    header->opset = (int)opset;
    return true;
}

static bool read_header(oj_reader *r, const cJSON *node, int position) {
    static const char *const keys[] = {
        "name",     "op",   "attrs", "dtype",  "inputs", "grads",   "matrix",  "observed",  "expect", "steps",
        "backward", "seed", "tags",  "source", "note",   "version", "$schema", "operators", "opset",  NULL};
    static const char *const expectations[] = {"reject", NULL};
    oj_case *header = &r->source->header;
    const char *path = r->json->path, *slash = strrchr(path, '/');
    header->path = path;
    header->name = oj_format(r->arena, "%s#%d", slash ? slash + 1 : path, position);
    if (!cJSON_IsObject(node))
        return oj_json_unexpected(r->json, node, "a case: an object with \"op\" or \"steps\"");
    if (!oj_read_name(r, oj_json_member(node, "name"), &header->name)) return false;
    r->json->context = oj_format(r->arena, "case %s", oj_quoted(header->name).text);
    const cJSON *expect = oj_json_member(node, "expect");
    header->expect_reject = expect != NULL;
    return oj_json_object(r->json, node, keys) && oj_read_version(r->json, node) &&
           oj_json_choice(r->json, expect, "expectation", expectations, &(int){0}) &&
           read_text(r, oj_json_member(node, "source"), &header->source) &&
           read_text(r, oj_json_member(node, "note"), &header->note) &&
           oj_json_seed(r->json, oj_json_member(node, "seed"), &header->seed) &&
           read_opset(r, oj_json_member(node, "opset"), header) &&
           read_tags(r, oj_json_member(node, "tags"), header);
}

bool oj_read_version(const oj_json *json, const cJSON *object) {
    const cJSON *version = oj_json_member(object, "version");
    if (version && !(cJSON_IsNumber(version) && version->valuedouble == 1))
        return oj_json_unexpected(json, version, "1, the version of the format that this opjudge reads");
    return oj_json_text(json, oj_json_member(object, "$schema"), &(const char *){NULL});
}

static bool unknown_input(oj_reader *r, const cJSON *node) {
    const oj_source *source = r->source;
    if (source->backward < 0 && strncmp(node->string, "grad.", 5) == 0)
        return oj_json_fail(r->json, node, "%s is given, but the case has no backward pass",
                            oj_quoted(node->string).text);
    const char **names = OJ_NEW(r->arena, const char *, source->input_count + source->upstream_count + 1);
    memcpy(names, source->slot_names, (size_t)source->input_count * sizeof *names);
    for (int i = 0; i < source->upstream_count; i++)
        names[source->input_count + i] = source->upstreams[i].name;
    return oj_json_unknown(r->json, node, "input", node->string, names);
}

static oj_tensor_source *find_input(oj_source *source, const char *name) {
    for (int i = 0; i < source->input_count; i++)
        if (strcmp(source->inputs[i].name, name) == 0) return &source->inputs[i];
    for (int i = 0; i < source->upstream_count; i++)
        if (strcmp(source->upstreams[i].name, name) == 0) return &source->upstreams[i];
    return NULL;
}

/* `null` is an input that is absent, as None is in Python. */
static bool read_inputs(oj_reader *r, const cJSON *inputs) {
    for (const cJSON *node = inputs ? inputs->child : NULL; node; node = node->next) {
        oj_tensor_source *tensor = find_input(r->source, node->string);
        if (cJSON_IsNull(node) && (tensor || oj_is_program(r->source))) continue;
        if (!tensor) return unknown_input(r, node);
        if (!oj_read_tensor(r, node, false, tensor)) return false;
    }
    return true;
}

static bool check_inputs(oj_reader *r) {
    const oj_source *source = r->source;
    for (const oj_tensor_source *t = source->inputs; t < source->inputs + source->input_count; t++) {
        if (t->step < 0)
            return oj_reader_fail(r, t->place, "no step uses the input %s", oj_quoted(t->name).text);
        if (t->is_declared && !t->values && !oj_is_set(t->shape))
            return oj_reader_fail(r, t->place, "%s needs \"shape\", \"data\" or \"file\"",
                                  oj_quoted(t->name).text);
    }
    for (int i = 0; i < source->upstream_count; i++)
        if (source->upstreams[i].is_declared && source->grads.fixed && source->grads.fixed->count == 0)
            return oj_reader_fail(r, source->upstreams[i].place, "%s is given, but \"grads\" is empty",
                                  oj_quoted(source->upstreams[i].name).text);
    return true;
}

bool oj_read_case(oj_suite *suite, const oj_op_table *ops, oj_json *json, const cJSON *node, int position,
                  oj_source **out) {
    oj_source *source = *out = OJ_NEW(&suite->arena, oj_source, 1);
    oj_reader reader = {json, suite, &suite->arena, source, oj_json_member(node, "matrix"), ops},
              *r = &reader;
    source->place = oj_json_place(json, node);
    json->context = NULL;
    return read_header(r, node, position) && oj_suite_read_operators(suite, json, node, &r->ops) &&
           oj_read_steps(r, node) && oj_read_sizes(r) && oj_read_attrs(r, node) &&
           read_inputs(r, oj_json_member(node, "inputs")) &&
           oj_read_selector(r, oj_json_member(node, "dtype"), (oj_property){OJ_CASE_DTYPE}, &source->dtype) &&
           oj_read_selector(r, oj_json_member(node, "grads"), (oj_property){OJ_GRADS}, &source->grads) &&
           oj_read_observed(r, oj_json_member(node, "observed")) && oj_read_matrix(r) && check_inputs(r) &&
           oj_check_observed(r);
}
