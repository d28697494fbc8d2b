/* From a call of a defined operator to its graph of primitives. Numbers become `fill` steps, and
 * promotions `cast` steps, so whoever runs or judges a graph sees only valid calls. */
#include "ops/definition.h"
#include "ops/promotion.h"
#include "ops/table.h"

#include <stdlib.h>

typedef struct builder {
    oj_arena *arena;
    oj_error *error;
    bool has_blamed;
    oj_step *steps;
    size_t step_count, step_capacity;
    oj_desc *descs; /* by tensor of the graph */
    size_t tensor_count, tensor_capacity;
} builder;

/* One call of a definition, at any depth. */
typedef struct scope {
    const oj_problem *call;
    const char *prefix; /* of its steps' names */
    oj_binding binding;
    int *tensors; /* the graph's numbers for the definition's */
} scope;

static bool expand(builder *b, const oj_problem *call, const char *prefix, const int *in, int *out);

static int add_tensor(builder *b, const oj_desc *desc) {
    b->descs = oj_grow(b->descs, b->tensor_count, &b->tensor_capacity, sizeof *desc);
    b->descs[b->tensor_count] = *desc;
    return (int)b->tensor_count++;
}

static oj_step new_step(builder *b, const char *name, const oj_op *op, oj_dtype dtype) {
    return (oj_step){name, oj_problem_new(b->arena, op, dtype), OJ_NEW(b->arena, int, op->input_count),
                     OJ_NEW(b->arena, int, op->output_count)};
}

static void connect(const builder *b, oj_step *step, int input, int tensor) {
    step->in[input] = tensor;
    if (tensor >= 0) step->problem.in[input] = b->descs[tensor];
}

static bool add_primitive(builder *b, oj_step *step) {
    if (b->step_count == OJ_MOST_EXPANDED_STEPS)
        return oj_fail(b->error, "the definition expands to more than %d steps", OJ_MOST_EXPANDED_STEPS);
    if (!oj_infer(&step->problem, NULL, b->error)) return false;
    for (int i = 0; i < step->problem.op->output_count; i++)
        step->out[i] = step->problem.out[i].present ? add_tensor(b, &step->problem.out[i]) : -1;
    b->steps = oj_grow(b->steps, b->step_count, &b->step_capacity, sizeof *step);
    b->steps[b->step_count++] = *step;
    return true;
}

static bool add_cast(builder *b, const char *name, oj_dtype dtype, int *tensor) {
    oj_step cast = new_step(b, name, oj_op_find("cast"), OJ_F32);
    oj_set_int(&cast.problem, oj_attr_position(cast.problem.op, "to"), dtype);
    connect(b, &cast, 0, *tensor);
    if (!add_primitive(b, &cast)) return false;
    *tensor = cast.out[0];
    return true;
}

static bool convert(builder *b, const char *name, oj_dtype dtype, int *tensor) {
    return *tensor < 0 || b->descs[*tensor].dtype == dtype || add_cast(b, name, dtype, tensor);
}

/* An integer passes through f64, which holds every one that a definition can spell. */
static bool add_number(builder *b, const char *name, double number, oj_dtype dtype, int *tensor) {
    oj_step fill = new_step(b, name, oj_op_find("fill"), oj_is_floating(dtype) ? dtype : OJ_F64);
    oj_set_ints(&fill.problem, oj_attr_position(fill.problem.op, "shape"), 0, NULL);
    oj_set_float(&fill.problem, oj_attr_position(fill.problem.op, "value"), number);
    if (!add_primitive(b, &fill)) return false;
    *tensor = fill.out[0];
    return convert(b, name, dtype, tensor);
}

static bool set_numbers(oj_problem *p, int attr, int count, const double *values, oj_error *error) {
    const oj_attr *to = &p->attrs[attr];
    if (count > OJ_MAX_ATTR_VALUES)
        return oj_fail(error, "%s has %d values, expected at most %d", to->name, count, OJ_MAX_ATTR_VALUES);
    if (oj_attr_is_floating(to)) {
        oj_set_floats(p, attr, count, values);
        return true;
    }
    int64_t ints[OJ_MAX_ATTR_VALUES];
    for (int i = 0; i < count; i++) {
        if (!(fabs(values[i]) <= 0x1p53) || values[i] != floor(values[i]))
            return oj_fail(error, "%s is %g, expected a whole number", to->name, values[i]);
        ints[i] = (int64_t)values[i];
    }
    oj_set_ints(p, attr, count, ints);
    return true;
}

static bool pass_attr(oj_problem *p, int attr, const oj_attr *from, oj_error *error) {
    double values[OJ_MAX_ATTR_VALUES];
    for (int i = 0; i < from->count; i++)
        values[i] = oj_attr_is_floating(from) ? from->floats[i] : (double)from->ints[i];
    if (!from->is_set) return true;
    if (from->kind != OJ_ATTR_ENUM) return set_numbers(p, attr, from->count, values, error);
    oj_set_int(p, attr, from->ints[0]);
    return true;
}

static bool is_produced(const builder *b, const scope *s, int tensor) {
    return s->tensors[tensor] >= 0 ||
           oj_fail(b->error, "%s is absent in this call", s->call->op->definition->tensor_names[tensor]);
}

static bool set_attr(const builder *b, const scope *s, const oj_attr_rule *rule, oj_problem *p, int attr) {
    double values[OJ_MAX_ATTR_VALUES];
    switch (rule->kind) {
    case OJ_BY_DEFAULT: return true;
    case OJ_BY_CHOICE: oj_set_int(p, attr, rule->which); return true;
    case OJ_BY_COMPUTE_DTYPE: oj_set_int(p, attr, oj_compute_dtype(s->call->dtype)); return true;
    case OJ_BY_ATTR: return pass_attr(p, attr, &s->call->attrs[rule->which], b->error);
    case OJ_BY_TERMS:
        return set_numbers(p, attr, oj_terms_values(&rule->terms, &s->binding, values), values, b->error);
    default: break;
    }
    if (!is_produced(b, s, rule->which)) return false;
    const oj_desc *desc = &b->descs[s->tensors[rule->which]];
    if (rule->kind == OJ_BY_SHAPE_OF)
        oj_set_ints(p, attr, desc->rank, desc->shape);
    else
        oj_set_int(p, attr, desc->dtype);
    return true;
}

/* Connects the tensors, and returns the numbers among the operands, by input. */
static const double **gather_operands(builder *b, const scope *s, const oj_defined_step *from,
                                      oj_step *step) {
    const double **numbers = OJ_NEW(b->arena, const double *, from->op->input_count);
    for (int i = 0; i < from->op->input_count; i++) {
        const oj_operand_rule *operand = &from->in[i];
        bool is_needed = operand->tensor >= 0 && !(from->op->inputs[i].flags & OJ_OPTIONAL);
        if (is_needed && !is_produced(b, s, operand->tensor)) return NULL;
        connect(b, step, i, operand->tensor < 0 ? -1 : s->tensors[operand->tensor]);
        if (!operand->number) continue;
        double *number = OJ_NEW(b->arena, double, 1);
        *number = oj_expression_value(operand->number, s->binding.variables);
        numbers[i] = number;
    }
    return numbers;
}

static bool all_hold(const scope *s, const oj_facts *facts) {
    for (const oj_fact *fact = facts->items; fact < facts->items + facts->count; fact++) {
        double value = fact->of_tensor ? s->tensors[fact->which] >= 0 : s->binding.variables[fact->which];
        if (value != fact->value && !(isnan(value) && isnan(fact->value))) return false;
    }
    return true;
}

static bool passes_over(scope *s, const oj_defined_step *step) {
    if (all_hold(s, &step->only_if) && !(step->unless.count > 0 && all_hold(s, &step->unless))) return false;
    for (int i = 0; i < step->op->output_count; i++)
        s->tensors[step->out + i] = i == 0 && step->otherwise >= 0 ? s->tensors[step->otherwise] : -1;
    return true;
}

static bool add_step(builder *b, scope *s, const oj_defined_step *from) {
    const oj_op *op = from->op;
    const char *name = *s->prefix ? oj_format(b->arena, "%s%s", s->prefix, from->name) : from->name;
    oj_step step = new_step(b, name, op, s->call->dtype);
    for (int i = 0; i < op->attr_count; i++)
        if (!set_attr(b, s, &from->attrs[i], &step.problem, i)) return false;
    const double **numbers = gather_operands(b, s, from, &step);
    if (!numbers) return false;
    oj_promotion promotion = oj_promote(&step.problem, numbers);
    for (int i = 0; i < op->input_count; i++) {
        oj_dtype dtype = oj_promoted_dtype(&step.problem, promotion, i, numbers[i]);
        int tensor = step.in[i];
        if (!(numbers[i] ? add_number(b, name, *numbers[i], dtype, &tensor)
                         : convert(b, name, dtype, &tensor)))
            return false;
        connect(b, &step, i, tensor);
    }
    int *out = s->tensors + from->out;
    if (op->definition)
        return oj_check_operands(&step.problem, b->error) &&
               expand(b, &step.problem, oj_format(b->arena, "%s/", name), step.in, out);
    if (!add_primitive(b, &step)) return false;
    for (int i = 0; i < op->output_count; i++) {
        out[i] = step.out[i];
        bool is_widened =
            promotion.working != promotion.result && step.problem.out[i].dtype == promotion.working;
        if (is_widened && !convert(b, name, promotion.result, &out[i])) return false;
    }
    return true;
}

/* The innermost step is named, with the path to it. */
static bool blame(builder *b, const scope *s, const oj_defined_step *step) {
    if (!b->has_blamed)
        oj_error_prefix(b->error, "step \"%.200s%.100s\" (%s) at %s", s->prefix, step->name, step->op->name,
                        step->place);
    b->has_blamed = true;
    return false;
}

static bool expand(builder *b, const oj_problem *call, const char *prefix, const int *in, int *out) {
    const oj_definition *definition = call->op->definition;
    scope s = {call, prefix, .tensors = OJ_NEW(b->arena, int, definition->tensor_count)};
    if (!oj_bind(call, &s.binding, b->error)) return false;
    for (int i = 0; i < call->op->input_count; i++) s.tensors[i] = in[i];
    for (int i = 0; i < definition->step_count; i++) {
        const oj_defined_step *step = &definition->steps[i];
        if (!passes_over(&s, step) && !add_step(b, &s, step)) return blame(b, &s, step);
    }
    for (int i = 0; i < call->op->output_count; i++) out[i] = s.tensors[definition->results[i]];
    return is_produced(b, &s, definition->results[0]);
}

/* Where steps were passed over, a result may be an input or an earlier result. Each needs a tensor of its
 * own. */
static bool separate(builder *b, const oj_op *op, int *out, int result) {
    bool is_taken = out[result] < op->input_count;
    for (int i = 0; i < result; i++) is_taken |= out[i] == out[result];
    return !is_taken || add_cast(b, op->outputs[result].name, b->descs[out[result]].dtype, &out[result]);
}

static bool check_update(const oj_problem *p, int result, oj_error *error) {
    int input = oj_updated_input(p->op, result);
    const oj_desc *out = &p->out[result], *in = input < 0 ? out : &p->in[input];
    return oj_same_desc(in, out) ||
           oj_fail(error, "%s is %s %s, but %s, which is written over it, is %s %s",
                   p->op->inputs[input].name, oj_dtype_names[in->dtype], oj_shape_text(in).text,
                   p->op->outputs[result].name, oj_dtype_names[out->dtype], oj_shape_text(out).text);
}

bool oj_expand(oj_problem *p, oj_arena *arena, oj_error *error) {
    const oj_op *op = p->op;
    builder b = {arena, error};
    int *in = OJ_NEW(arena, int, op->input_count), *out = OJ_NEW(arena, int, op->output_count);
    b.descs = oj_grow(NULL, 0, &b.tensor_capacity, sizeof *b.descs);
    for (int i = 0; i < op->input_count; i++) {
        add_tensor(&b, &p->in[i]);
        in[i] = p->in[i].present ? i : -1;
    }
    bool ok = expand(&b, p, "", in, out);
    for (int i = 0; i < op->output_count && ok; i++) {
        if (out[i] < 0) continue;
        p->out[i] = b.descs[out[i]];
        ok = separate(&b, op, out, i) && check_update(p, i, error);
    }
    if (ok) {
        oj_graph *graph = OJ_NEW(arena, oj_graph, 1);
        *graph = (oj_graph){op->input_count,
                            (int)b.tensor_count,
                            oj_duplicate(arena, b.steps, b.step_count * sizeof *b.steps),
                            (int)b.step_count,
                            out,
                            op->output_count};
        p->graph = graph;
    }
    free(b.steps);
    free(b.descs);
    return ok;
}
