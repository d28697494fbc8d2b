/* Results that were recorded elsewhere. */
#include "harness/case/read.h"

#include "reports/result.h"

#include <opjudge/backend.h>

static bool is_fixed_fill(const oj_value *value) {
    return !value->is_default && (value->fill->kind == OJ_FILL_CONST || value->fill->kind == OJ_FILL_RAMP);
}

/* Whether the tensor's values are the same under every seed. */
static bool is_fixed(const oj_tensor_source *tensor) {
    const oj_matrix_key *key = tensor->fill.key;
    for (int64_t i = 0; key && i < key->count; i++)
        if (!is_fixed_fill(&key->values[i])) return false;
    return tensor->values || key || (tensor->fill.fixed && is_fixed_fill(tensor->fill.fixed));
}

static bool check_fixed(oj_reader *r, const oj_tensor_source *tensor) {
    return is_fixed(tensor) ||
           oj_reader_fail(
               r, tensor->place,
               "observed results need the values of %s: give \"data\", \"file\", or a \"const\" or "
               "\"ramp\" fill",
               tensor->name);
}

static bool read_arithmetic(oj_reader *r, const cJSON *node, unsigned *arithmetic) {
    *arithmetic = node ? 0 : OJ_ROUNDS_STAGES;
    if (!oj_json_list(r->json, node)) return false;
    for (const cJSON *item = node ? node->child : NULL; item; item = item->next) {
        int bit = 0;
        if (!oj_json_choice(r->json, item, "declaration", oj_arithmetic_names, &bit)) return false;
        *arithmetic |= OJ_BIT(bit);
    }
    return true;
}

/* `names` is by result, with null where the operator has no such result. */
static bool read_results(oj_reader *r, const cJSON *node, const char *const *names, oj_observed_source *out) {
    bool has_results = false;
    for (int result = 0; result < OJ_MAX_RESULTS; result++) {
        const cJSON *member = names[result] ? oj_json_member(node, names[result]) : NULL;
        if (!member) continue;
        oj_tensor_source *tensor = OJ_NEW(r->arena, oj_tensor_source, 1);
        *tensor = (oj_tensor_source){.name = names[result], .step = -1};
        out->results[result] = tensor;
        has_results = true;
        if (!oj_read_tensor(r, member, true, tensor) || !check_fixed(r, tensor)) return false;
    }
    return has_results || oj_json_fail(r->json, node, "%s has no results; expected \"y\" or a gradient",
                                       oj_json_subject(node).text);
}

static bool read_observation(oj_reader *r, const cJSON *node, oj_observed_source *out) {
    const oj_op *op = r->source->steps[0].op;
    const char *names[OJ_MAX_RESULTS] = {0}, *keys[OJ_MAX_RESULTS + 2] = {0};
    int count = 0;
    for (int i = 0; op->outputs[i].name; i++) keys[count++] = names[i] = op->outputs[i].name;
    for (int i = 0; op->inputs[i].name; i++)
        keys[count++] = names[OJ_GRAD(i)] = oj_format(r->arena, "grad.%s", op->inputs[i].name);
    keys[count] = "arithmetic";
    if (!*node->string || strlen(node->string) > OJ_MAX_NAME)
        return oj_json_fail(r->json, node, "a label has %zu bytes, expected 1 to %d", strlen(node->string),
                            OJ_MAX_NAME);
    if (!cJSON_IsObject(node) || oj_json_member(node, "data") || oj_json_member(node, "file"))
        return oj_json_fail(r->json, node,
                            "expected results by name under a label: {\"LABEL\": {\"y\": TENSOR}}");
    out->label = oj_copy_text(r->arena, node->string);
    return oj_json_object(r->json, node, keys) && read_results(r, node, names, out) &&
           read_arithmetic(r, oj_json_member(node, "arithmetic"), &out->arithmetic);
}

bool oj_read_observed(oj_reader *r, const cJSON *node) {
    oj_source *source = r->source;
    if (!oj_json_object(r->json, node, NULL)) return false;
    int count = cJSON_GetArraySize(node);
    if (count == 0) return true;
    if (source->header.expect_reject)
        return oj_json_fail(r->json, node, "a call that is rejected has no results to observe");
    if (count > OJ_MAX_STEPS)
        return oj_json_fail(r->json, node, "there are %d labels, expected at most %d", count, OJ_MAX_STEPS);
    source->observed = OJ_NEW(r->arena, oj_observed_source, count);
    for (const cJSON *member = node->child; member; member = member->next)
        if (!read_observation(r, member, &source->observed[source->observed_count++])) return false;
    return true;
}

bool oj_check_observed(oj_reader *r) {
    const oj_source *source = r->source;
    for (int i = 0; i < source->input_count && source->observed_count > 0; i++)
        if (source->inputs[i].is_declared && !check_fixed(r, &source->inputs[i])) return false;
    for (int i = 0; i < source->observed_count; i++)
        for (int result = OJ_MAX_OUTPUTS; result < OJ_MAX_RESULTS; result++)
            if (source->observed[i].results[result] && !check_fixed(r, &source->upstream)) return false;
    return true;
}
