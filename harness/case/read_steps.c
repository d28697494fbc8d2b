/* What a case runs, one operator or a program, and how its tensors are named. */
#include "harness/case/read.h"

static const char *const step_keys[] = {"op", "in", "out", "attrs", NULL};

bool oj_read_op(oj_reader *r, const oj_op_table *ops, const cJSON *parent, const oj_op **op) {
    const cJSON *node;
    const char *word = "";
    if (!oj_json_require(r->json, parent, "op", &node) || !oj_json_text(r->json, node, &word)) return false;
    if ((*op = oj_table_find(ops, word))) return true;
    oj_op_table all = oj_table_flatten(ops, r->arena);
    int position = 0;
    if (!oj_json_choice(r->json, node, "operator", oj_table_names(&all, r->arena), &position)) return false;
    *op = all.ops[position];
    return true;
}

static void allocate(oj_reader *r, int input_count, int step_count, int result_count) {
    oj_source *source = r->source;
    source->inputs = OJ_NEW(r->arena, oj_tensor_source, input_count);
    source->steps = OJ_NEW(r->arena, oj_step_source, step_count);
    source->slot_names = OJ_NEW(r->arena, const char *, input_count + result_count + 1);
}

static oj_tensor_source undeclared(const oj_source *source, const char *name) {
    return (oj_tensor_source){.name = name, .place = source->place, .stride_count = -1, .step = -1};
}

static void add_input(oj_source *source, const char *name) {
    source->inputs[source->input_count++] = undeclared(source, name);
    source->slot_names[source->slot_count++] = name;
}

static void connect(oj_source *source, int input, int slot) {
    source->steps[source->step_count].in[input] = slot;
    if (slot >= source->input_count || source->inputs[slot].step >= 0) return;
    source->inputs[slot].step = source->step_count;
    source->inputs[slot].input = input;
}

static void finish_step(oj_reader *r) {
    oj_source *source = r->source;
    oj_step_source *step = &source->steps[source->step_count++];
    step->out = source->slot_count;
    for (int i = 0; i < step->op->output_count; i++) {
        const char *result = step->op->outputs[i].name;
        source->slot_names[source->slot_count++] = !step->name ? result
                                                   : i == 0
                                                       ? step->name
                                                       : oj_format(r->arena, "%s.%s", step->name, result);
    }
}

static oj_step_source *start_step(oj_reader *r, const cJSON *node, const oj_op *op) {
    oj_step_source *step = &r->source->steps[r->source->step_count];
    step->place = oj_json_place(r->json, node);
    step->op = op;
    step->attrs = OJ_NEW(r->arena, oj_selector, op->attr_count);
    step->in = OJ_NEW(r->arena, int, op->input_count);
    for (int i = 0; i < op->input_count; i++) step->in[i] = -1;
    return step;
}

static void start_backward(oj_reader *r, int slot, int count) {
    oj_source *source = r->source;
    source->backward = slot;
    source->upstreams = OJ_NEW(r->arena, oj_tensor_source, source->upstream_count = count);
    for (int i = 0; i < count; i++)
        source->upstreams[i] =
            undeclared(source, oj_format(r->arena, "grad.%s", source->slot_names[slot + i]));
}

static bool read_single(oj_reader *r, const cJSON *node) {
    const oj_op *op;
    const cJSON *backward = oj_json_member(node, "backward");
    if (backward)
        return oj_json_fail(r->json, backward,
                            "\"backward\" goes with \"steps\"; one operator takes \"grads\"");
    if (!oj_read_op(r, r->ops, node, &op)) return false;
    allocate(r, op->input_count, 1, op->output_count);
    const oj_step_source *step = start_step(r, node, op);
    for (int i = 0; op->inputs[i].name; i++) {
        add_input(r->source, op->inputs[i].name);
        connect(r->source, i, i);
    }
    finish_step(r);
    int count = op->output_count;
    while (count > 1 && !(op->outputs[count - 1].flags & OJ_DIFFERENTIABLE)) count--;
    if (!r->source->header.expect_reject) start_backward(r, step->out, count);
    return true;
}

/* A dot would make matrix keys and the names of other results ambiguous. */
static bool check_new_name(oj_reader *r, const cJSON *node, const char *name) {
    if (!*name || strchr(name, '.') || strcmp(name, "grad") == 0 || strlen(name) > OJ_MAX_NAME)
        return oj_json_fail(r->json, node,
                            "a tensor cannot be named %s; expected 1 to %d bytes without a dot, "
                            "other than \"grad\"",
                            oj_quoted(name).text, OJ_MAX_NAME);
    for (const char *const *other = r->source->slot_names; *other; other++)
        if (strcmp(*other, name) == 0)
            return oj_json_fail(r->json, node, "%s already names an input or an earlier result",
                                oj_quoted(name).text);
    return true;
}

static bool read_connections(oj_reader *r, const cJSON *in, const oj_op *op) {
    const char **names = oj_arg_names(r->arena, op->inputs);
    if (!oj_json_object(r->json, in, names)) return false;
    for (int i = 0; names[i]; i++) {
        int slot = -1;
        if (!oj_json_choice(r->json, oj_json_member(in, names[i]), "input or earlier result",
                            r->source->slot_names, &slot))
            return false;
        if (slot >= 0) connect(r->source, i, slot);
    }
    return true;
}

static bool read_step(oj_reader *r, const cJSON *node) {
    const oj_op *op;
    const cJSON *out;
    if (!oj_read_op(r, r->ops, node, &op)) return false;
    oj_step_source *step = start_step(r, node, op);
    if (!oj_json_require(r->json, node, "out", &out) || !oj_read_name(r, out, &step->name) ||
        !check_new_name(r, out, step->name) || !read_connections(r, oj_json_member(node, "in"), op))
        return false;
    finish_step(r);
    return true;
}

static bool read_backward(oj_reader *r, const cJSON *node) {
    const oj_source *source = r->source;
    int slot = -1;
    if (!node) return true;
    if (!oj_json_choice(r->json, node, "result", source->slot_names, &slot)) return false;
    if (slot < source->input_count || strchr(source->slot_names[slot], '.'))
        return oj_json_unexpected(r->json, node, "the \"out\" of a step");
    start_backward(r, slot, 1);
    return true;
}

static bool declare_inputs(oj_reader *r, const cJSON *inputs) {
    for (const cJSON *input = inputs ? inputs->child : NULL; input; input = input->next) {
        if (strncmp(input->string, "grad.", 5) == 0 || cJSON_IsNull(input)) continue;
        if (!check_new_name(r, input, input->string)) return false;
        add_input(r->source, oj_copy_text(r->arena, input->string));
    }
    return true;
}

static bool read_program(oj_reader *r, const cJSON *node, const cJSON *steps) {
    static const char *const single_keys[] = {"op", "attrs", "expect", "observed"};
    for (int i = 0; i < OJ_LENGTH(single_keys); i++)
        if (oj_json_member(node, single_keys[i]))
            return oj_json_fail(r->json, oj_json_member(node, single_keys[i]),
                                "\"%s\" belongs to a case of one operator, and this one has \"steps\"",
                                single_keys[i]);
    const cJSON *inputs = oj_json_member(node, "inputs");
    if (!cJSON_IsArray(steps) || !steps->child) return oj_json_unexpected(r->json, steps, "a list of steps");
    int input_count = cJSON_GetArraySize(inputs), step_count = cJSON_GetArraySize(steps);
    if (input_count > OJ_MAX_STEPS || step_count > OJ_MAX_STEPS)
        return oj_json_fail(r->json, steps,
                            "the program has %d steps and %d inputs, expected at most %d of each", step_count,
                            input_count, OJ_MAX_STEPS);
    int result_count = 0;
    for (const cJSON *step = steps->child; step; step = step->next) {
        const oj_op *op;
        if (!oj_json_object(r->json, step, step_keys) || !oj_read_op(r, r->ops, step, &op)) return false;
        result_count += op->output_count;
    }
    allocate(r, input_count, step_count, result_count);
    if (!declare_inputs(r, inputs)) return false;
    for (const cJSON *step = steps->child; step; step = step->next)
        if (!read_step(r, step)) return false;
    return read_backward(r, oj_json_member(node, "backward"));
}

bool oj_read_steps(oj_reader *r, const cJSON *node) {
    const cJSON *steps = oj_json_member(node, "steps");
    r->source->backward = -1;
    if (!oj_json_object(r->json, oj_json_member(node, "inputs"), NULL)) return false;
    return steps ? read_program(r, node, steps) : read_single(r, node);
}

bool oj_read_attr_name(oj_reader *r, const cJSON *member, const oj_op *op, int *attr) {
    *attr = oj_attr_position(op, member->string);
    if (*attr >= 0) return true;
    const char **names = OJ_NEW(r->arena, const char *, op->attr_count + 1);
    for (int i = 0; i < op->attr_count; i++) names[i] = op->attrs[i].name;
    return oj_json_unknown(r->json, member, oj_format(r->arena, "%s attribute", op->name), member->string,
                           names);
}

static bool read_step_attrs(oj_reader *r, const cJSON *attrs, oj_step_source *step) {
    if (!oj_json_object(r->json, attrs, NULL)) return false;
    for (const cJSON *member = attrs ? attrs->child : NULL; member; member = member->next) {
        int attr = 0;
        if (!oj_read_attr_name(r, member, step->op, &attr) ||
            !oj_read_selector(r, member, (oj_property){OJ_ATTRIBUTE, &step->op->attrs[attr]},
                              &step->attrs[attr]))
            return false;
    }
    return true;
}

bool oj_read_attrs(oj_reader *r, const cJSON *node) {
    const cJSON *step = oj_is_program(r->source) ? oj_json_member(node, "steps")->child : node;
    for (int i = 0; i < r->source->step_count; i++, step = step->next)
        if (!read_step_attrs(r, oj_json_member(step, "attrs"), &r->source->steps[i])) return false;
    return true;
}
