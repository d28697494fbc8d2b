/* A defined operator's named sizes, and the hooks that follow from them. */
#include "ops/definition.h"

#include "ops/draw.h"

static double scalar_of(const oj_attr *attr) {
    if (!attr->is_set || attr->count != 1) return NAN;
    return oj_attr_is_floating(attr) ? attr->floats[0] : (double)attr->ints[0];
}

static void bind_attrs(const oj_problem *p, oj_binding *binding) {
    binding->rest = (oj_desc){0};
    for (int i = 0; i < OJ_LENGTH(binding->variables); i++)
        binding->variables[i] = i < p->op->attr_count ? scalar_of(&p->attrs[i]) : NAN;
}

int oj_terms_values(const oj_terms *terms, const oj_binding *binding, double *values) {
    int rest = terms->has_rest ? binding->rest.rank : 0, count = terms->count + rest;
    for (int i = 0; i < count && i < OJ_MAX_ATTR_VALUES; i++) {
        int axis = i - terms->before_rest;
        values[i] = axis >= 0 && axis < rest
                        ? (double)binding->rest.shape[axis]
                        : oj_expression_value(&terms->items[axis < 0 ? i : i - rest], binding->variables);
    }
    return count;
}

static bool broadcasts(const oj_problem *p, int input) {
    return p->op->definition->inputs[input].broadcasts;
}

/* Null for an input that is absent or may have any shape. */
static const oj_terms *shape_rule(const oj_problem *p, int input) {
    const oj_defined_input *rule = &p->op->definition->inputs[input];
    return p->in[input].present && rule->has_shape ? &rule->shape : NULL;
}

static const oj_terms *settling_rule(const oj_problem *p, int input) {
    return broadcasts(p, input) ? NULL : shape_rule(p, input);
}

/* False where a size is unknown, or not a whole number from 0 up. */
static bool evaluate_shape(const oj_terms *shape, const oj_binding *binding, oj_desc *desc) {
    double sizes[OJ_MAX_ATTR_VALUES];
    int rank = oj_terms_values(shape, binding, sizes);
    if (rank > OJ_MAX_RANK || (shape->has_rest && !binding->rest.present)) return false;
    *desc = oj_desc_make(desc->dtype, 0, NULL);
    for (; desc->rank < rank; desc->rank++) {
        double size = sizes[desc->rank];
        if (!(size >= 0 && size <= (double)OJ_MAX_ELEMENTS) || size != floor(size)) return false;
        desc->shape[desc->rank] = (int64_t)size;
    }
    return true;
}

const char *oj_terms_text(oj_arena *arena, const oj_terms *terms) {
    oj_text text = {0};
    oj_text_add(&text, "[");
    for (int i = 0, item = 0; i < terms->count + terms->has_rest; i++)
        oj_text_add(&text, "%s%s", i ? ", " : "",
                    terms->has_rest && i == terms->before_rest ? "..." : terms->items[item++].text);
    oj_text_add(&text, "]");
    return oj_text_finish(&text, arena);
}

static bool misfit(const oj_problem *p, int input, const oj_binding *binding, oj_error *error) {
    const oj_terms *shape = shape_rule(p, input);
    oj_text text = {0};
    oj_text_add(&text, "%s", p->op->inputs[input].doc);
    const char *joint = " with";
    for (int i = 0; i < p->op->definition->size_count; i++) {
        double size = binding->variables[p->op->attr_count + i];
        if (isnan(size)) continue;
        oj_text_add(&text, "%s %s = %.0f", joint, p->op->definition->sizes[i], size);
        joint = ",";
    }
    if (shape->has_rest && binding->rest.present)
        oj_text_add(&text, "%s ... = %s", joint, oj_shape_text(&binding->rest).text);
    oj_arena arena = {0};
    oj_error_set(error, "%s has shape %s, expected %s", p->op->inputs[input].name,
                 oj_shape_text(&p->in[input]).text, oj_text_finish(&text, &arena));
    oj_arena_free(&arena);
    return false;
}

/* Axes that are one name come first, so that a message blames the axis that is derived from it. */
static bool solve_sizes(const oj_problem *p, bool derived, oj_binding *binding) {
    bool solved = false;
    for (int input = 0; input < p->op->input_count; input++) {
        const oj_terms *shape = settling_rule(p, input);
        for (int i = 0; shape && i < shape->count; i++) {
            int64_t size =
                p->in[input].shape[i < shape->before_rest ? i : p->in[input].rank - shape->count + i];
            if (derived || shape->items[i].count == 1)
                solved |= oj_expression_solve(&shape->items[i], (double)size, binding->variables);
        }
    }
    return solved;
}

/* Where only such inputs have a size, the steps say whether they broadcast against one another. */
static bool fits(const oj_problem *p, int input, const oj_binding *binding) {
    const oj_desc *own = &p->in[input];
    oj_desc full = *own;
    if (!evaluate_shape(shape_rule(p, input), binding, &full)) return broadcasts(p, input);
    if (!broadcasts(p, input) || own->rank > full.rank) return oj_same_shape(&full, own);
    for (int axis = 0; axis < own->rank; axis++)
        if (own->shape[axis] != 1 && own->shape[axis] != full.shape[full.rank - own->rank + axis])
            return false;
    return true;
}

bool oj_bind(const oj_problem *p, oj_binding *binding, oj_error *error) {
    bind_attrs(p, binding);
    for (int input = 0; input < p->op->input_count; input++) {
        const oj_terms *shape = settling_rule(p, input);
        if (!shape) continue;
        int rest = p->in[input].rank - shape->count;
        if (rest < 0 || (rest > 0 && !shape->has_rest)) return misfit(p, input, binding, error);
        if (shape->has_rest && !binding->rest.present)
            binding->rest = oj_desc_make(OJ_F32, rest, p->in[input].shape + shape->before_rest);
    }
    solve_sizes(p, false, binding);
    while (solve_sizes(p, true, binding)) {
    }
    for (int input = 0; input < p->op->input_count; input++)
        if (shape_rule(p, input) && !fits(p, input, binding)) return misfit(p, input, binding, error);
    return true;
}

/* An input that broadcasts keeps its rank, and its axes of size 1. */
static bool apply_binding(oj_problem *p, const oj_binding *binding) {
    for (int input = 0; input < p->op->input_count; input++) {
        const oj_terms *shape = shape_rule(p, input);
        oj_desc *own = &p->in[input], full = *own;
        if (!shape) continue;
        bool is_known = evaluate_shape(shape, binding, &full);
        if (!broadcasts(p, input) && !is_known) return false;
        if (!broadcasts(p, input)) *own = full;
        for (int axis = 0; is_known && axis < own->rank; axis++)
            if (own->shape[axis] != 1) own->shape[axis] = full.shape[full.rank - own->rank + axis];
    }
    return true;
}

bool oj_resize_named(oj_problem *p, int input, int axis, int64_t size) {
    oj_binding binding;
    oj_error ignored;
    const oj_terms *shape = p->op->definition ? settling_rule(p, input) : NULL;
    if (!shape || !oj_bind(p, &binding, &ignored)) return false;
    int item = axis < shape->before_rest ? axis : axis - (p->in[input].rank - shape->count);
    if (axis >= shape->before_rest && item < shape->before_rest) {
        binding.rest.shape[axis - shape->before_rest] = size;
        return apply_binding(p, &binding);
    }
    const oj_expression *e = &shape->items[item];
    for (const oj_token *token = e->tokens; token < e->tokens + e->count; token++) {
        if (token->kind != 'x' || token->variable < p->op->attr_count) continue;
        binding.variables[token->variable] = NAN;
        return oj_expression_solve(e, (double)size, binding.variables) && apply_binding(p, &binding);
    }
    return false;
}

static int64_t index_from(const oj_expression *e, const oj_binding *binding) {
    double most = (double)OJ_MAX_ELEMENTS;
    return e ? (int64_t)fmin(fmax(oj_expression_value(e, binding->variables), -most), most) : 0;
}

/* Its own range, or else that of the first step that takes it as an index. */
static oj_index_range index_range(const oj_problem *p, int input) {
    const oj_defined_input *rule = &p->op->definition->inputs[input];
    oj_binding binding;
    oj_error ignored;
    if (rule->limit && oj_bind(p, &binding, &ignored)) {
        return (oj_index_range){.limit = index_from(rule->limit, &binding),
                                .lowest = index_from(rule->lowest, &binding),
                                .exempt = index_from(rule->exempt, &binding),
                                .has_exempt = rule->exempt};
    }
    for (int s = 0; p->graph && s < p->graph->step_count; s++) {
        const oj_step *step = &p->graph->steps[s];
        const oj_op *op = step->problem.op;
        for (int i = 0; i < op->input_count; i++)
            if (step->in[i] == input && (op->inputs[i].flags & OJ_INDEX))
                return op->index_range(&step->problem, i);
    }
    return (oj_index_range){.limit = OJ_MAX_ELEMENTS, .lowest = -OJ_MAX_ELEMENTS};
}

static double flops(const oj_problem *p) {
    double total = 0;
    for (int s = 0; p->graph && s < p->graph->step_count; s++) total += oj_flops(&p->graph->steps[s].problem);
    return total;
}

static void draw_numbers(oj_problem *p, oj_draw *draw, oj_binding *binding) {
    for (int attr = 0; attr < p->op->attr_count; attr++) {
        const oj_terms *samples = &p->op->definition->samples[attr];
        int64_t chosen = samples->count ? oj_draw_int(draw, 0, samples->count) : 0;
        if (chosen == samples->count) continue;
        double value = oj_expression_value(&samples->items[chosen], binding->variables);
        if (oj_attr_is_floating(&p->attrs[attr]))
            oj_set_float(p, attr, value);
        else if (fabs(value) <= (double)OJ_MAX_ELEMENTS)
            oj_set_int(p, attr, (int64_t)value);
        binding->variables[attr] = scalar_of(&p->attrs[attr]);
    }
}

static void draw_broadcast(oj_desc *desc, oj_draw *draw) {
    const oj_desc full = *desc;
    int dropped = (int)oj_draw_int(draw, 0, full.rank);
    *desc = oj_desc_make(full.dtype, full.rank - dropped, full.shape + dropped);
    for (int axis = 0; axis < desc->rank; axis++)
        if (oj_draw_chance(draw, 0.3)) desc->shape[axis] = 1;
}

/* Inputs of any shape get the axes of "...", so that they broadcast against one another. */
static void draw_call(oj_problem *p, oj_draw *draw) {
    const oj_definition *definition = p->op->definition;
    bool has_rest = false;
    for (int i = 0; i < p->op->input_count; i++)
        has_rest |= !definition->inputs[i].has_shape || definition->inputs[i].shape.has_rest;
    int rest = has_rest ? (int)oj_draw_int(draw, 0, 3) : 0;
    int64_t sizes[OJ_MAX_RANK + OJ_MOST_SIZES];
    oj_draw_sizes(draw, rest + definition->size_count, sizes);

    oj_binding binding;
    bind_attrs(p, &binding);
    binding.rest = oj_desc_make(OJ_F32, rest, sizes);
    for (int i = 0; i < definition->size_count; i++)
        binding.variables[p->op->attr_count + i] = (double)sizes[rest + i];
    draw_numbers(p, draw, &binding);
    for (int i = 0; i < p->op->input_count; i++) {
        oj_draw_input(p, draw, i, rest, sizes);
        const oj_terms *shape = shape_rule(p, i);
        if (shape && evaluate_shape(shape, &binding, &p->in[i]) && broadcasts(p, i) &&
            oj_draw_chance(draw, 0.5))
            draw_broadcast(&p->in[i], draw);
    }
}

void oj_define(oj_op *op, const oj_definition *definition) {
    op->definition = definition;
    op->index_range = index_range;
    op->flops = flops;
    op->draw = draw_call;
}
