#include "ops/op.h"

#include "ops/definition.h"

#include <inttypes.h>

oj_dtype oj_usual_dtype(const oj_arg_def *input, oj_dtype call) {
    if (input->flags & OJ_OWN_DTYPE) return input->dtype;
    if (input->flags & OJ_WIDE) return oj_compute_dtype(call);
    return input->flags & OJ_INDEX ? OJ_I64 : input->flags & OJ_BOOLEAN ? OJ_BOOL : call;
}

const char **oj_arg_names(oj_arena *arena, const oj_arg_def *args) {
    int count = 0;
    while (args[count].name) count++;
    const char **names = OJ_NEW(arena, const char *, count + 1);
    for (int i = 0; i < count; i++) names[i] = args[i].name;
    return names;
}

int oj_attr_position(const oj_op *op, const char *name) {
    for (int i = 0; op->attrs[i].name; i++)
        if (strcmp(op->attrs[i].name, name) == 0) return i;
    return -1;
}

int oj_choice_count(const oj_attr_def *def) {
    if (def->kind == OJ_ATTR_BOOL) return 2;
    int count = 0;
    while (def->kind == OJ_ATTR_ENUM && def->choices[count]) count++;
    return count;
}

void oj_set_ints(oj_problem *p, int attr, int count, const int64_t *values) {
    oj_attr *a = &p->attrs[attr];
    a->is_set = true;
    a->count = count;
    for (int i = 0; i < count; i++) a->ints[i] = values[i];
}

void oj_set_int(oj_problem *p, int attr, int64_t value) {
    oj_set_ints(p, attr, 1, &value);
    if (p->attrs[attr].kind == OJ_ATTR_ENUM) p->attrs[attr].text = p->op->attrs[attr].choices[value];
}

void oj_set_floats(oj_problem *p, int attr, int count, const double *values) {
    oj_attr *a = &p->attrs[attr];
    a->is_set = true;
    a->count = count;
    for (int i = 0; i < count; i++) a->floats[i] = values[i];
}

void oj_set_float(oj_problem *p, int attr, double value) {
    oj_set_floats(p, attr, 1, &value);
}

bool oj_attr_equals(const oj_attr *a, const oj_attr *b) {
    bool same = a->is_set == b->is_set && (!a->is_set || a->count == b->count);
    for (int i = 0; a->is_set && i < a->count && same; i++)
        same = oj_attr_is_floating(a) ? oj_double_bits(a->floats[i]) == oj_double_bits(b->floats[i])
                                      : a->ints[i] == b->ints[i];
    return same;
}

static oj_problem with_defaults(oj_problem p) {
    for (int i = 0; i < p.op->attr_count; i++) p.attrs[i] = p.op->defaults[i];
    return p;
}

oj_problem oj_problem_new(oj_arena *arena, const oj_op *op, oj_dtype dtype) {
    static oj_attr none[OJ_MAX_ATTRS]; /* a graph has many steps without attributes */
    oj_attr *attrs = op->attr_count ? OJ_NEW(arena, oj_attr, oj_max(op->attr_count, OJ_MAX_ATTRS)) : none;
    return with_defaults((oj_problem){op, dtype, attrs,
                                      OJ_NEW(arena, oj_desc, oj_max(op->input_count, OJ_MAX_INPUTS)),
                                      OJ_NEW(arena, oj_desc, oj_max(op->output_count, OJ_MAX_OUTPUTS))});
}

oj_problem oj_problem_in(oj_problem_room *room, const oj_op *primitive, oj_dtype dtype) {
    *room = (oj_problem_room){0};
    return with_defaults((oj_problem){primitive, dtype, room->attrs, room->in, room->out});
}

oj_problem oj_problem_copy(oj_arena *arena, const oj_problem *p) {
    oj_problem copy = oj_problem_new(arena, p->op, p->dtype);
    memcpy(copy.attrs, p->attrs, sizeof *p->attrs * (size_t)p->op->attr_count);
    memcpy(copy.in, p->in, sizeof *p->in * (size_t)p->op->input_count);
    memcpy(copy.out, p->out, sizeof *p->out * (size_t)p->op->output_count);
    copy.graph = p->graph;
    return copy;
}

/* Parameters count only where nothing else is floating. */
static void find_dtype(oj_problem *p) {
    for (int parameters = 0; parameters < 2; parameters++)
        for (int i = 0; p->op->inputs[i].name; i++) {
            if (!p->in[i].present || !oj_is_floating(p->in[i].dtype)) continue;
            if (p->op->inputs[i].flags & (OJ_OWN_DTYPE | OJ_WIDE)) continue;
            if ((p->op->inputs[i].flags & OJ_PARAMETER) && !parameters) continue;
            p->dtype = p->in[i].dtype;
            return;
        }
}

static bool check_same_dtype(const oj_problem *p, int input, oj_error *error) {
    int first = 0;
    while (!p->in[first].present || !(p->op->inputs[first].flags & OJ_SAME_DTYPE)) first++;
    if (oj_is_coded(p->in[input].dtype) && !(p->op->inputs[first].flags & OJ_MOVED))
        return oj_fail(error, "%s is %s, expected a dtype that has arithmetic; cast or dequantize it first",
                       p->op->inputs[input].name, oj_dtype_names[p->in[input].dtype]);
    return p->in[input].dtype == p->in[first].dtype ||
           oj_fail(error, "%s is %s, expected %s like the other inputs", p->op->inputs[input].name,
                   oj_dtype_names[p->in[input].dtype], oj_dtype_names[p->in[first].dtype]);
}

static bool check_input(const oj_problem *p, int i, oj_error *error) {
    const oj_arg_def *def = &p->op->inputs[i];
    const oj_desc *in = &p->in[i];
    if (!in->present)
        return (def->flags & OJ_OPTIONAL) || oj_fail(error, "the input %s is missing", def->name);
    if (!oj_shape_fits(in))
        return oj_fail(error, "%s has shape %s; sizes are from 0, with at most 2^40 elements", def->name,
                       oj_shape_text(in).text);
    const char *found = oj_dtype_names[in->dtype];
    if (def->flags & OJ_SAME_DTYPE) return check_same_dtype(p, i, error);
    if (def->flags & OJ_ANY_DTYPE) return true;
    if (def->flags & OJ_BOOLEAN)
        return in->dtype == OJ_BOOL || oj_fail(error, "%s is %s, expected bool", def->name, found);
    if (def->flags & OJ_INDEX)
        return in->dtype == OJ_I64 || in->dtype == OJ_I32 ||
               oj_fail(error, "%s is %s, expected i64 or i32", def->name, found);
    if (!oj_is_floating(in->dtype))
        return oj_fail(error, "%s is %s, expected a floating dtype", def->name, found);
    if ((def->flags & OJ_PARAMETER) && in->dtype == oj_compute_dtype(p->dtype)) return true;
    return in->dtype == p->dtype || oj_fail(error, "%s is %s, expected %s like the other inputs", def->name,
                                            found, oj_dtype_names[p->dtype]);
}

static bool check_attr(const oj_problem *p, int i, oj_error *error) {
    const oj_attr *attr = &p->attrs[i];
    if (!attr->is_set)
        return !(p->op->attrs[i].flags & OJ_REQUIRED) ||
               oj_fail(error, "the attribute %s is missing", attr->name);
    for (int k = 0; k < attr->count && (attr->kind == OJ_ATTR_INT || attr->kind == OJ_ATTR_INTS); k++)
        if (attr->ints[k] > OJ_MAX_ELEMENTS || attr->ints[k] < -OJ_MAX_ELEMENTS)
            return oj_fail(error, "%s is %" PRId64 ", expected at most 2^40 in size", attr->name,
                           attr->ints[k]);
    return true;
}

bool oj_check_operands(oj_problem *p, oj_error *error) {
    find_dtype(p);
    for (int i = 0; p->op->inputs[i].name; i++)
        if (!check_input(p, i, error)) return false;
    for (int i = 0; p->op->attrs[i].name; i++)
        if (!check_attr(p, i, error)) return false;
    return true;
}

static bool check_problem(oj_problem *p, oj_arena *arena, oj_error *error) {
    if (!oj_check_operands(p, error) ||
        !(p->op->definition ? oj_expand(p, arena, error) : p->op->shapes(p, error)))
        return false;
    for (int i = 0; p->op->outputs[i].name; i++)
        if (!oj_shape_fits(&p->out[i]))
            return oj_fail(error, "%s would have shape %s; sizes are from 0, with at most 2^40 elements",
                           p->op->outputs[i].name, oj_shape_text(&p->out[i]).text);
    for (int i = 0; p->op->inputs[i].name; i++) {
        if (!(p->op->inputs[i].flags & OJ_INDEX) || oj_count(&p->in[i]) == 0) continue;
        oj_index_range range = p->op->index_range(p, i);
        if (range.limit <= range.lowest && !range.has_exempt)
            return oj_fail(error, "%s has elements, but the axis that it indexes is empty",
                           p->op->inputs[i].name);
    }
    return true;
}

static void clear_results(oj_problem *p) {
    memset(p->out, 0, sizeof *p->out * (size_t)p->op->output_count);
    p->graph = NULL;
}

bool oj_infer(oj_problem *p, oj_arena *arena, oj_error *error) {
    clear_results(p);
    if (check_problem(p, arena, error)) return true;
    clear_results(p);
    p->out[0] = oj_desc_make(p->dtype, 1, (int64_t[]){0});
    return false;
}

bool oj_check_indices(const oj_problem *p, int input, const oj_array *values, oj_error *error) {
    oj_index_range range = p->op->index_range(p, input);
    for (int64_t i = 0, count = oj_count(&values->desc); i < count; i++) {
        int64_t value = oj_int_at(values, i);
        if ((value < range.lowest || value >= range.limit) && !(range.has_exempt && value == range.exempt))
            return oj_fail(error,
                           "element %" PRId64 " of %s is %" PRId64 ", expected %" PRId64 " to %" PRId64, i,
                           p->op->inputs[input].name, value, range.lowest, range.limit - 1);
    }
    return true;
}

oj_set oj_differentiable_inputs(const oj_problem *p) {
    bool has_upstream = false;
    for (int i = 0; i < p->op->output_count; i++) has_upstream |= oj_has_upstream(p, i);
    oj_set inputs = {0};
    for (int i = 0; i < p->op->input_count && has_upstream; i++)
        if (p->in[i].present && oj_is_floating(p->in[i].dtype) && !(p->op->inputs[i].flags & OJ_NO_GRAD))
            oj_set_add(&inputs, i);
    if (!p->graph) return inputs;
    oj_arena scratch = {0};
    oj_set reached = oj_graph_reached_inputs(p->graph, &scratch);
    oj_set_intersect(&inputs, &reached);
    oj_arena_free(&scratch);
    return inputs;
}

double oj_flops(const oj_problem *p) {
    if (p->op->flops) return p->op->flops(p);
    double elements = 0;
    for (int i = 0; i < OJ_MAX_INPUTS; i++) elements += (double)oj_count(&p->in[i]);
    for (int i = 0; i < OJ_MAX_OUTPUTS; i++) elements += (double)oj_count(&p->out[i]);
    return elements;
}
