/* A defined operator's named sizes, and the hooks that follow from them. */
#include "ops/definition.h"

#include "ops/draw.h"

static double scalar_of(const oj_attr *attr) {
    if (!attr->is_set || attr->count != 1) return NAN;
    return oj_attr_is_floating(attr) ? attr->floats[0] : (double)attr->ints[0];
}

static void bind_attrs(const oj_problem *p, oj_binding *binding) {
    binding->leading = (oj_desc){0};
    for (int i = 0; i < OJ_LENGTH(binding->variables); i++)
        binding->variables[i] = i < p->op->attr_count ? scalar_of(&p->attrs[i]) : NAN;
}

int oj_terms_values(const oj_terms *terms, const oj_binding *binding, double *values) {
    int count = 0;
    for (; terms->has_leading_axes && count < binding->leading.rank; count++)
        values[count] = (double)binding->leading.shape[count];
    for (int i = 0; i < terms->count; i++, count++)
        if (count < OJ_MAX_ATTR_VALUES)
            values[count] = oj_expression_value(&terms->items[i], binding->variables);
    return count;
}

/* Null for an input that is absent or may have any shape. */
static const oj_terms *shape_rule(const oj_problem *p, int input) {
    const oj_defined_input *rule = &p->op->definition->inputs[input];
    return p->in[input].present && rule->has_shape ? &rule->shape : NULL;
}

/* False where a size is not a whole number from 0 up. */
static bool evaluate_shape(const oj_terms *shape, const oj_binding *binding, oj_desc *desc) {
    double sizes[OJ_MAX_ATTR_VALUES];
    int rank = oj_terms_values(shape, binding, sizes);
    if (rank > OJ_MAX_RANK) return false;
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
    oj_text_add(&text, "[%s", terms->has_leading_axes ? "..." : "");
    for (int i = 0; i < terms->count; i++)
        oj_text_add(&text, "%s%s", i || terms->has_leading_axes ? ", " : "", terms->items[i].text);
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
    if (shape->has_leading_axes && binding->leading.present)
        oj_text_add(&text, "%s ... = %s", joint, oj_shape_text(&binding->leading).text);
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
        const oj_terms *shape = shape_rule(p, input);
        for (int i = 0; shape && i < shape->count; i++) {
            int64_t size = p->in[input].shape[p->in[input].rank - shape->count + i];
            if (derived || shape->items[i].count == 1)
                solved |= oj_expression_solve(&shape->items[i], (double)size, binding->variables);
        }
    }
    return solved;
}

bool oj_bind(const oj_problem *p, oj_binding *binding, oj_error *error) {
    bind_attrs(p, binding);
    for (int input = 0; input < p->op->input_count; input++) {
        const oj_terms *shape = shape_rule(p, input);
        if (!shape) continue;
        int leading = p->in[input].rank - shape->count;
        if (leading < 0 || (leading > 0 && !shape->has_leading_axes)) return misfit(p, input, binding, error);
        if (shape->has_leading_axes && !binding->leading.present)
            binding->leading = oj_desc_make(OJ_F32, leading, p->in[input].shape);
    }
    solve_sizes(p, false, binding);
    while (solve_sizes(p, true, binding)) {
    }
    for (int input = 0; input < p->op->input_count; input++) {
        const oj_terms *shape = shape_rule(p, input);
        oj_desc expected = p->in[input];
        if (shape && !(evaluate_shape(shape, binding, &expected) && oj_same_shape(&expected, &p->in[input])))
            return misfit(p, input, binding, error);
    }
    return true;
}

static bool apply_binding(oj_problem *p, const oj_binding *binding) {
    for (int input = 0; input < p->op->input_count; input++) {
        const oj_terms *shape = shape_rule(p, input);
        if (shape && !evaluate_shape(shape, binding, &p->in[input])) return false;
    }
    return true;
}

bool oj_resize_named(oj_problem *p, int input, int axis, int64_t size) {
    oj_binding binding;
    oj_error ignored;
    const oj_terms *shape = p->op->definition ? shape_rule(p, input) : NULL;
    if (!shape || !oj_bind(p, &binding, &ignored)) return false;
    int item = axis - (p->in[input].rank - shape->count);
    if (item < 0) {
        binding.leading.shape[axis] = size;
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

/* Its own range, or else that of the first step that takes it as an index. */
static oj_index_range index_range(const oj_problem *p, int input) {
    const oj_defined_input *rule = &p->op->definition->inputs[input];
    oj_binding binding;
    oj_error ignored;
    if (rule->limit && oj_bind(p, &binding, &ignored)) {
        double most = (double)OJ_MAX_ELEMENTS;
        double limit = oj_expression_value(rule->limit, binding.variables),
               lowest = rule->lowest ? oj_expression_value(rule->lowest, binding.variables) : 0;
        return (oj_index_range){.limit = (int64_t)fmin(fmax(limit, -most), most),
                                .lowest = (int64_t)fmin(fmax(lowest, -most), most)};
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

/* Inputs of any shape get the leading axes, so that they broadcast against one another. */
static void draw_call(oj_problem *p, oj_draw *draw) {
    const oj_definition *definition = p->op->definition;
    bool has_leading_axes = false;
    for (int i = 0; i < p->op->input_count; i++)
        has_leading_axes |= !definition->inputs[i].has_shape || definition->inputs[i].shape.has_leading_axes;
    int leading = has_leading_axes ? (int)oj_draw_int(draw, 0, 3) : 0;
    int64_t sizes[OJ_MAX_RANK + OJ_MOST_SIZES];
    oj_draw_sizes(draw, leading + definition->size_count, sizes);

    oj_binding binding;
    bind_attrs(p, &binding);
    binding.leading = oj_desc_make(OJ_F32, leading, sizes);
    for (int i = 0; i < definition->size_count; i++)
        binding.variables[p->op->attr_count + i] = (double)sizes[leading + i];
    for (int i = 0; i < p->op->input_count; i++) oj_draw_input(p, draw, i, leading, sizes);
    apply_binding(p, &binding);
}

void oj_define(oj_op *op, const oj_definition *definition) {
    op->definition = definition;
    op->index_range = index_range;
    op->flops = flops;
    op->draw = draw_call;
}
