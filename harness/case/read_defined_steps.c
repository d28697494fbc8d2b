/* The steps of a defined operator: their operands, their attributes, and the names of their results. */
#include "harness/case/definition_reader.h"

static bool is_same_text(const cJSON *node, const char *text) {
    return cJSON_IsString(node) && strcmp(node->valuestring, text) == 0;
}

static bool is_computed_from(const cJSON *step, const char *name) {
    for (; step; step = step->next) {
        const cJSON *out = oj_json_member(step, "out");
        if (is_same_text(out, name)) return true;
        for (const cJSON *item = out ? out->child : NULL; item; item = item->next)
            if (is_same_text(item, name)) return true;
    }
    return false;
}

/* An input that says nothing of itself is what its first use takes it for. */
static void inherit(oj_arg_def *input, const oj_arg_def *use) {
    if (input->flags & OJ_KEPT) return;
    input->flags |= OJ_KEPT;
    if (!input->fill) input->fill = use->fill;
    input->low = use->low;
    input->high = use->high;
    bool is_declared = input->flags & (OJ_OWN_DTYPE | OJ_WIDE);
    if (is_declared && !((use->flags & OJ_INDEX) && (input->dtype == OJ_I64 || input->dtype == OJ_I32)))
        return;
    if (!is_declared) input->dtype = use->dtype;
    input->flags |= use->flags & (OJ_INDEX | OJ_BOOLEAN | OJ_OWN_DTYPE);
    if (input->flags & (OJ_INDEX | OJ_BOOLEAN)) input->flags &= ~(unsigned)OJ_ANY_DTYPE;
}

static bool read_operand(oj_definition_reader *d, const cJSON *step, const cJSON *node, const oj_arg_def *use,
                         oj_operand_rule *operand) {
    const char *name = cJSON_IsString(node) ? node->valuestring : NULL;
    operand->tensor = name ? oj_find_tensor(d, name) : -1;
    if (operand->tensor >= 0 && operand->tensor < d->op->input_count)
        inherit(&d->inputs[operand->tensor], use);
    if (operand->tensor >= 0) return true;
    if (!node)
        return (use->flags & OJ_OPTIONAL) ||
               oj_json_fail(d->reader->json, step, "the step's input %s is missing", use->name);
    if (name && is_computed_from(step, name))
        return oj_json_fail(d->reader->json, node,
                            "%s is used before it is computed; steps run in order, and cannot form a cycle",
                            oj_quoted(name).text);
    oj_expression *number = OJ_NEW(d->reader->arena, oj_expression, 1);
    operand->number = number;
    if (oj_read_expression(d, node, OJ_AS_NUMBER, number)) return true;
    return name && !strpbrk(name, "+*/^( ") && oj_read_tensor_name(d, node, &operand->tensor);
}

static bool read_operands(oj_definition_reader *d, const cJSON *node, oj_defined_step *step) {
    const oj_op *op = step->op;
    const cJSON *in = oj_json_member(node, "in");
    oj_operand_rule *operands = OJ_NEW(d->reader->arena, oj_operand_rule, op->input_count);
    step->in = operands;
    if (!oj_json_object(d->reader->json, in, oj_arg_names(d->reader->arena, op->inputs))) return false;
    for (int i = 0; i < op->input_count; i++)
        if (!read_operand(d, node, oj_json_member(in, op->inputs[i].name), &op->inputs[i], &operands[i]))
            return false;
    return true;
}

static bool are_same_choices(const char *const *a, const char *const *b) {
    for (; a && b && *a && *b && strcmp(*a, *b) == 0; a++) b++;
    return a == b || (a && b && !*a && !*b);
}

/* A number or a list takes the kind of its strictest use, and a word the choices of its first. */
static bool pass_attr(oj_definition_reader *d, const cJSON *node, const oj_attr_def *to, oj_attr_rule *rule) {
    rule->kind = OJ_BY_ATTR;
    if (!oj_read_attr_reference(d, node, &rule->which)) return false;
    oj_attr_def *own = &d->attrs[rule->which];
    bool is_open = own->kind == OJ_ATTR_FLOAT && !own->fallback;
    if (is_open || (own->kind == OJ_ATTR_ENUM && to->kind == OJ_ATTR_ENUM && !own->choices)) {
        own->kind = to->kind;
        own->choices = to->choices;
        own->flags |= to->flags & OJ_DTYPE_NAME;
    }
    if (to->kind == OJ_ATTR_INT && own->kind == OJ_ATTR_FLOAT) own->kind = OJ_ATTR_INT;
    if (to->kind == OJ_ATTR_INTS && (own->kind == OJ_ATTR_FLOAT || own->kind == OJ_ATTR_FLOATS))
        own->kind = own->kind == OJ_ATTR_FLOAT ? OJ_ATTR_INT : OJ_ATTR_INTS;
    bool is_number = own->kind == OJ_ATTR_INT || own->kind == OJ_ATTR_FLOAT;
    bool fits = own->kind == to->kind ? are_same_choices(own->choices, to->choices)
                                      : is_number && to->kind != OJ_ATTR_BOOL && to->kind != OJ_ATTR_ENUM;
    return fits || oj_json_fail(d->reader->json, node,
                                "the attribute %s does not have the kind of values that %s takes", own->name,
                                to->name);
}

static bool read_attr(oj_definition_reader *d, const cJSON *node, const oj_attr_def *def,
                      oj_attr_rule *rule) {
    bool is_list = def->kind == OJ_ATTR_INTS || def->kind == OJ_ATTR_FLOATS,
         is_dtype = def->flags & OJ_DTYPE_NAME;
    const cJSON *of = !cJSON_IsObject(node) ? NULL : oj_json_member(node, is_dtype ? "dtype_of" : "shape_of");
    if (of && (is_dtype || def->kind == OJ_ATTR_INTS)) {
        rule->kind = is_dtype ? OJ_BY_DTYPE_OF : OJ_BY_SHAPE_OF;
        return oj_json_object(d->reader->json, node, (const char *[]){of->string, NULL}) &&
               oj_read_tensor_name(d, of, &rule->which);
    }
    if (cJSON_IsObject(node)) return pass_attr(d, node, def, rule);
    if (is_dtype && is_same_text(node, "compute")) {
        rule->kind = OJ_BY_COMPUTE_DTYPE;
        return true;
    }
    if (oj_choice_count(def)) {
        oj_value value;
        if (!oj_read_value(d->reader, node, (oj_property){OJ_ATTRIBUTE, def}, &value)) return false;
        *rule = (oj_attr_rule){OJ_BY_CHOICE, value.choice};
        return true;
    }
    oj_term_use use = def->kind == OJ_ATTR_INT || def->kind == OJ_ATTR_INTS ? OJ_AS_INTEGER : OJ_AS_NUMBER;
    rule->kind = OJ_BY_TERMS;
    if (is_list && cJSON_IsArray(node)) return oj_read_term_list(d, node, use, &rule->terms);
    oj_expression *only = OJ_NEW(d->reader->arena, oj_expression, 1);
    rule->terms = (oj_terms){.items = only, .count = 1};
    return oj_read_expression(d, node, use, only);
}

static bool read_attrs(oj_definition_reader *d, const cJSON *attrs, oj_defined_step *step) {
    const oj_op *op = step->op;
    oj_attr_rule *rules = OJ_NEW(d->reader->arena, oj_attr_rule, op->attr_count);
    step->attrs = rules;
    if (!oj_json_object(d->reader->json, attrs, NULL)) return false;
    for (const cJSON *member = attrs ? attrs->child : NULL; member; member = member->next) {
        int attr = 0;
        if (!oj_read_attr_name(d->reader, member, op, &attr)) return false;
        if (!cJSON_IsNull(member) && !read_attr(d, member, &op->attrs[attr], &rules[attr])) return false;
    }
    return true;
}

/* "out" is one name, as in a program, or has names by result or by position. */
static bool read_out(oj_definition_reader *d, const cJSON *out, oj_defined_step *step) {
    oj_reader *r = d->reader;
    const oj_op *op = step->op;
    bool is_one = !cJSON_IsObject(out) && !cJSON_IsArray(out);
    if (cJSON_IsObject(out) && !oj_json_object(r->json, out, oj_arg_names(r->arena, op->outputs)))
        return false;
    if (!is_one && (!out->child || cJSON_GetArraySize(out) > op->output_count))
        return oj_json_fail(r->json, out, "\"out\" has %d names, expected 1 to %d for %s",
                            cJSON_GetArraySize(out), op->output_count, op->name);
    if (!oj_read_name(r, is_one ? out : out->child, &step->name)) return false;
    step->out = d->definition->tensor_count;
    const cJSON *next = is_one ? out : out->child;
    for (int i = 0; i < op->output_count; i++) {
        const cJSON *own = cJSON_IsObject(out) ? oj_json_member(out, op->outputs[i].name) : next;
        const char *name = oj_format(r->arena, "%s.%s", step->name, op->outputs[i].name);
        if (!oj_read_name(r, own, &name) || !oj_name_tensor(d, own ? own : out, name, -1)) return false;
        next = next && !is_one ? next->next : NULL;
    }
    return true;
}

static bool read_fact(oj_definition_reader *d, const cJSON *node, oj_fact *fact) {
    const oj_json *json = d->reader->json;
    int attr = oj_attr_position(d->op, node->string), choice = 0;
    *fact = (oj_fact){attr < 0, attr < 0 ? oj_find_tensor(d, node->string) : attr, NAN};
    if (fact->which < 0)
        return oj_json_fail(json, node, "%s is no attribute, input or earlier result",
                            oj_quoted(node->string).text);
    if (attr < 0 || d->attrs[attr].kind == OJ_ATTR_BOOL) {
        bool flag = false;
        if (!oj_json_bool(json, node, &flag)) return false;
        fact->value = flag;
        return true;
    }
    const oj_attr_def *def = &d->attrs[attr];
    if (cJSON_IsNull(node)) return true;
    if (def->kind != OJ_ATTR_ENUM) return oj_json_number(json, node, &fact->value);
    if (!def->choices)
        return oj_json_fail(json, node, "%s needs its words, as in {\"default\": ..., \"choices\": [...]}",
                            def->name);
    if (!oj_json_choice(json, node, def->name, def->choices, &choice)) return false;
    fact->value = choice;
    return true;
}

static bool read_facts(oj_definition_reader *d, const cJSON *node, oj_facts *facts) {
    if (!oj_json_object(d->reader->json, node, NULL)) return false;
    oj_fact *fact = OJ_NEW(d->reader->arena, oj_fact, cJSON_GetArraySize(node));
    *facts = (oj_facts){fact, cJSON_GetArraySize(node)};
    for (const cJSON *member = node ? node->child : NULL; member; member = member->next)
        if (!read_fact(d, member, fact++)) return false;
    return true;
}

static bool read_conditions(oj_definition_reader *d, const cJSON *node, oj_defined_step *step) {
    const cJSON *otherwise = oj_json_member(node, "else");
    step->otherwise = -1;
    if (!read_facts(d, oj_json_member(node, "if"), &step->only_if) ||
        !read_facts(d, oj_json_member(node, "unless"), &step->unless))
        return false;
    if (otherwise && step->only_if.count + step->unless.count == 0)
        return oj_json_fail(d->reader->json, otherwise, "\"else\" goes with \"if\" or \"unless\"");
    return !otherwise || oj_read_tensor_name(d, otherwise, &step->otherwise);
}

static bool read_step(oj_definition_reader *d, const cJSON *node, oj_defined_step *step) {
    static const char *const keys[] = {"op", "in", "out", "attrs", "if", "unless", "else", "note", NULL};
    oj_json *json = d->reader->json;
    oj_place place = oj_json_place(json, node);
    step->place = oj_format(d->reader->arena, "%s:%d:%d", place.path, place.line, place.column);
    const cJSON *out;
    return oj_json_object(json, node, keys) && oj_read_step_op(d, node, &step->op) &&
           oj_json_require(json, node, "out", &out) && read_operands(d, node, step) &&
           read_attrs(d, oj_json_member(node, "attrs"), step) && read_conditions(d, node, step) &&
           read_out(d, out, step);
}

bool oj_read_defined_steps(oj_definition_reader *d) {
    const oj_json *json = d->reader->json;
    const cJSON *list;
    if (!oj_json_require(json, d->node, "steps", &list)) return false;
    if (!cJSON_IsArray(list) || !list->child) return oj_json_unexpected(json, list, "a list of steps");
    int count = d->definition->step_count = cJSON_GetArraySize(list);
    if (count > OJ_MOST_EXPANDED_STEPS)
        return oj_json_fail(json, list, "there are %d steps, expected at most %d", count,
                            OJ_MOST_EXPANDED_STEPS);
    oj_defined_step *step = OJ_NEW(d->reader->arena, oj_defined_step, count);
    d->definition->steps = step;
    for (const cJSON *node = list->child; node; node = node->next)
        if (!read_step(d, node, step++)) return false;
    for (int i = 0; i < d->op->input_count; i++) d->inputs[i].flags |= OJ_KEPT;
    return true;
}
