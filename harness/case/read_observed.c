/* Results that were recorded elsewhere. */
#include "harness/case/read.h"

#include "reports/result.h"

#include <opjudge/backend.h>

static bool is_fixed_fill(const oj_value *value) {
    return !value->is_default && (value->fill->kind == OJ_FILL_CONST || value->fill->kind == OJ_FILL_RAMP);
}

bool oj_has_fixed_values(const oj_tensor_source *tensor) {
    const oj_matrix_key *key = tensor->fill.key;
    for (int64_t i = 0; key && i < key->count; i++)
        if (!is_fixed_fill(&key->values[i])) return false;
    return tensor->values || key || (tensor->fill.fixed && is_fixed_fill(tensor->fill.fixed));
}

static bool check_fixed(oj_reader *r, const oj_tensor_source *tensor) {
    return oj_has_fixed_values(tensor) || oj_reader_fail(r, tensor->place, OJ_NEEDS_VALUES, tensor->name);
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

/* `names` is by result. */
static bool read_results(oj_reader *r, const cJSON *node, const char *const *names, oj_observed_source *out) {
    bool has_results = false;
    int count = oj_result_count(r->source->steps[0].op);
    out->results = OJ_NEW(r->arena, const oj_tensor_source *, count);
    for (int result = 0; result < count; result++) {
        const cJSON *member = oj_json_member(node, names[result]);
        if (!member) continue;
        oj_tensor_source *tensor = OJ_NEW(r->arena, oj_tensor_source, 1);
        *tensor = (oj_tensor_source){.name = names[result], .step = -1};
        out->results[result] = tensor;
        has_results = true;
        if (!oj_read_tensor(r, member, true, tensor) || !check_fixed(r, tensor)) return false;
    }
    return has_results || oj_json_fail(r->json, node, "%s has no results; expected \"%s\" or a gradient",
                                       oj_json_subject(node).text, names[0]);
}

static bool read_observation(oj_reader *r, const cJSON *node, oj_observed_source *out) {
    const oj_op *op = r->source->steps[0].op;
    int count = oj_result_count(op);
    const char **keys = OJ_NEW(r->arena, const char *, count + 2);
    for (int i = 0; i < count; i++) keys[i] = oj_result_name(r->arena, op, i);
    keys[count] = "arithmetic";
    if (!*node->string || strlen(node->string) > OJ_MAX_NAME)
        return oj_json_fail(r->json, node, "a label has %zu bytes, expected 1 to %d", strlen(node->string),
                            OJ_MAX_NAME);
    if (!cJSON_IsObject(node) || oj_json_member(node, "data") || oj_json_member(node, "file"))
        return oj_json_fail(r->json, node,
                            "expected results by name under a label: {\"LABEL\": {\"y\": TENSOR}}");
    out->label = oj_copy_text(r->arena, node->string);
    return oj_json_object(r->json, node, keys) && read_results(r, node, keys, out) &&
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

static bool has_floating_file(const oj_tensor_source *tensor) {
    return tensor && tensor->is_stored && oj_is_floating(tensor->values->desc.dtype);
}

/* `first` is the tensor that the case has its dtype from, so far. */
static bool agree_on_dtype(oj_reader *r, const oj_tensor_source *tensor, const oj_tensor_source **first) {
    if (!has_floating_file(tensor) || oj_is_set(tensor->dtype)) return true;
    if (!*first) *first = tensor;
    oj_dtype own = tensor->values->desc.dtype, theirs = (*first)->values->desc.dtype;
    return own == theirs ||
           oj_reader_fail(r, tensor->place,
                          "the file of %s holds %s and that of %s holds %s; give the case a \"dtype\"",
                          (*first)->name, oj_dtype_names[theirs], tensor->name, oj_dtype_names[own]);
}

static bool names_result_dtype(const oj_op *op) {
    for (const oj_attr_def *attr = op->attrs; attr->name; attr++)
        if (attr->flags & OJ_DTYPE_NAME) return true;
    return op->definition; /* whose steps decide */
}

/* The default dtype would round results that were recorded in f64, and blame those in f16. */
static bool take_dtype_of_files(oj_reader *r) {
    oj_source *source = r->source;
    if (oj_is_set(source->dtype) || !source->observed_count) return true;
    const oj_tensor_source *first = NULL;
    bool ok = true, any = false, converts = names_result_dtype(source->steps[0].op);
    for (int i = 0; i < source->observed_count; i++)
        for (int result = 0; result < oj_result_count(source->steps[0].op); result++) {
            const oj_tensor_source *tensor = source->observed[i].results[result];
            any |= has_floating_file(tensor);
            ok = ok && (converts || agree_on_dtype(r, tensor, &first));
        }
    for (int i = 0; i < source->input_count && any && ok; i++)
        ok = (source->steps[0].op->inputs[i].flags & (OJ_OWN_DTYPE | OJ_WIDE)) ||
             agree_on_dtype(r, &source->inputs[i], &first);
    for (int i = 0; i < source->upstream_count && any && !converts && ok; i++)
        ok = agree_on_dtype(r, &source->upstreams[i], &first);
    if (!ok || !first) return ok;
    oj_value *dtype = OJ_NEW(r->arena, oj_value, 1);
    *dtype = (oj_value){.place = first->place, .choice = first->values->desc.dtype};
    source->dtype.fixed = dtype;
    return true;
}

bool oj_check_observed(oj_reader *r) {
    const oj_source *source = r->source;
    for (int i = 0; i < source->input_count && source->observed_count > 0; i++)
        if (source->inputs[i].is_declared && !check_fixed(r, &source->inputs[i])) return false;
    return take_dtype_of_files(r);
}
