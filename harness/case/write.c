#include "harness/case/write_tensor.h"

#include "base/json.h"
#include "ops/definition.h"
#include "reports/result.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

static void add_text(oj_text *text, const char *key, const char *value) {
    if (!value) return;
    oj_text_add(text, ",\n  \"%s\": ", key);
    oj_json_add_string(text, value);
}

/* Starts the next item of a list or an object. */
static void separate(oj_text *text, int *count) {
    if ((*count)++ > 0) oj_text_add(text, ", ");
}

void oj_add_attr_value(oj_text *text, const oj_attr *attr) {
    bool is_list = attr->kind == OJ_ATTR_INTS || attr->kind == OJ_ATTR_FLOATS;
    if (is_list) oj_text_add(text, "[");
    for (int i = 0, count = 0; i < attr->count; i++) {
        separate(text, &count);
        switch (attr->kind) {
        case OJ_ATTR_BOOL: oj_text_add(text, attr->ints[i] ? "true" : "false"); break;
        case OJ_ATTR_ENUM: oj_json_add_string(text, attr->text); break;
        case OJ_ATTR_INT:
        case OJ_ATTR_INTS: oj_text_add(text, "%" PRId64, attr->ints[i]); break;
        default: oj_json_add_number(text, attr->floats[i]); break;
        }
    }
    if (is_list) oj_text_add(text, "]");
}

/* Those that differ from their default, if any. */
static void add_attrs(oj_text *text, const char *separator, const oj_problem *p) {
    int count = 0;
    for (int i = 0; p->op->attrs[i].name; i++) {
        if (!p->attrs[i].is_set || oj_attr_is_default(p, i)) continue;
        if (count == 0) oj_text_add(text, "%s\"attrs\": {", separator);
        separate(text, &count);
        oj_text_add(text, "\"%s\": ", p->op->attrs[i].name);
        oj_add_attr_value(text, &p->attrs[i]);
    }
    if (count > 0) oj_text_add(text, "}");
}

static void add_steps(oj_text *text, const oj_case *c) {
    oj_text_add(text, ",\n  \"steps\": [");
    for (const oj_step *step = c->steps; step < c->steps + c->step_count; step++) {
        const oj_op *op = step->problem.op;
        oj_text_add(text, "%s\n    {\"op\": \"%s\", \"in\": {", step == c->steps ? "" : ",", op->name);
        for (int i = 0, count = 0; op->inputs[i].name; i++) {
            if (step->in[i] < 0) continue;
            separate(text, &count);
            oj_text_add(text, "\"%s\": ", op->inputs[i].name);
            oj_json_add_string(text, c->tensors[step->in[i]].name);
        }
        oj_text_add(text, "}, \"out\": ");
        oj_json_add_string(text, step->name);
        add_attrs(text, ", ", &step->problem);
        oj_text_add(text, "}");
    }
    oj_text_add(text, "\n  ]");
    if (c->start_count) add_text(text, "backward", c->tensors[c->starts[0]].name);
}

static void add_grads(oj_text *text, const oj_case *c) {
    int count = 0;
    oj_text_add(text, ",\n  \"grads\": [");
    for (int tensor = 0; tensor < c->input_count; tensor++) {
        bool is_wanted = false;
        for (int s = 0; s < c->step_count; s++)
            OJ_FOR_EACH(i, &c->grads[s]) is_wanted |= c->steps[s].in[i] == tensor;
        if (!is_wanted) continue;
        separate(text, &count);
        oj_json_add_string(text, c->tensors[tensor].name);
    }
    oj_text_add(text, "]");
}

/* A step without a floating input has the case's dtype. Failing that, any will do. */
static oj_dtype dtype_of(const oj_case *c) {
    for (const oj_step *step = c->steps; step < c->steps + c->step_count; step++) {
        bool has_floating = false;
        for (int i = 0; i < step->problem.op->input_count; i++)
            has_floating |= step->problem.in[i].present && oj_is_floating(step->problem.in[i].dtype);
        if (!has_floating && oj_is_floating(step->problem.dtype)) return step->problem.dtype;
    }
    return oj_is_floating(c->steps[0].problem.dtype) ? c->steps[0].problem.dtype : OJ_F32;
}

/* What the reader assumes for an input: its first use decides. An invalid call implies no fill. */
static oj_tensor_spec implied_input(const oj_case *c, int tensor) {
    oj_tensor_spec implied = {.desc.dtype = dtype_of(c), .fill.kind = OJ_FILL_CHOICE};
    for (const oj_step *step = c->steps; step < c->steps + c->step_count; step++)
        for (int i = 0; i < step->problem.op->input_count; i++) {
            if (step->in[i] != tensor) continue;
            if (!c->expect_reject) implied.fill = oj_default_fill(&step->problem, i);
            implied.desc.dtype = oj_usual_dtype(&step->problem.op->inputs[i], implied.desc.dtype);
            return implied;
        }
    return implied;
}

static bool add_inputs(oj_writer *w) {
    const oj_case *c = w->c;
    oj_text_add(&w->text, ",\n  \"inputs\": {");
    for (int i = 0; i < c->input_count; i++) {
        oj_tensor_spec implied = implied_input(c, i);
        oj_text_add(&w->text, "%s\n    ", i > 0 ? "," : "");
        if (!oj_write_tensor(w, &c->tensors[i], &implied)) return false;
    }
    for (int i = 0; i < c->start_count; i++) {
        oj_tensor_spec implied = {.desc = c->upstreams[i].desc, .fill = OJ_UPSTREAM_FILL};
        if (oj_is_implied(w, &c->upstreams[i], &implied)) continue;
        oj_text_add(&w->text, ",\n    ");
        if (!oj_write_tensor(w, &c->upstreams[i], &implied)) return false;
    }
    oj_text_add(&w->text, "\n  }");
    return true;
}

static bool add_observation(oj_writer *w, const oj_observation *observation) {
    oj_json_add_string(&w->text, observation->label);
    oj_text_add(&w->text, ": {\n      \"arithmetic\": [");
    for (int bit = 0, count = 0; oj_arithmetic_names[bit]; bit++) {
        if (!(observation->arithmetic & OJ_BIT(bit))) continue;
        separate(&w->text, &count);
        oj_json_add_string(&w->text, oj_arithmetic_names[bit]);
    }
    oj_text_add(&w->text, "]");
    for (const oj_tensor_spec *result = observation->results;
         result < observation->results + oj_result_count(w->c->steps[0].problem.op); result++) {
        if (!result->desc.present) continue;
        oj_text_add(&w->text, ",\n      ");
        if (!oj_write_tensor(w, result, result)) return false;
    }
    oj_text_add(&w->text, "\n    }");
    return true;
}

static bool add_observed(oj_writer *w) {
    w->in_observed = true;
    for (int i = 0; i < w->c->observation_count; i++) {
        oj_text_add(&w->text, i == 0 ? ",\n  \"observed\": {\n    " : ",\n    ");
        if (!add_observation(w, &w->c->observations[i])) return false;
    }
    if (w->c->observation_count > 0) oj_text_add(&w->text, "\n  }");
    return true;
}

typedef struct written_ops {
    const oj_op **items;
    size_t count, capacity;
} written_ops;

/* With those that it uses. The shipped ones are known wherever the case is read. */
static void add_definition(oj_text *text, written_ops *written, const oj_op *op) {
    const oj_definition *definition = op->definition;
    if (!definition || definition->shipped) return;
    for (size_t i = 0; i < written->count; i++)
        if (written->items[i] == op) return;
    oj_text_add(text, "%s%s", written->count ? ", " : ",\n  \"operators\": [", definition->text);
    written->items = oj_grow(written->items, written->count, &written->capacity, sizeof(const oj_op *));
    written->items[written->count++] = op;
    for (int i = 0; i < definition->step_count; i++) add_definition(text, written, definition->steps[i].op);
}

static void add_definitions(oj_text *text, const oj_case *c) {
    written_ops written = {0};
    for (int s = 0; s < c->step_count; s++) add_definition(text, &written, c->steps[s].problem.op);
    if (written.count) oj_text_add(text, "]");
    free(written.items);
}

static void add_header(oj_writer *w, const char *name) {
    const oj_case *c = w->c;
    oj_text *text = &w->text;
    oj_text_add(text, "{\n  \"name\": ");
    oj_json_add_string(text, name);
    add_text(text, "source", c->source);
    add_text(text, "note", c->note);
    if (c->large || c->weak)
        oj_text_add(text, ",\n  \"tags\": [%s]",
                    !c->weak    ? "\"large\""
                    : !c->large ? "\"weak\""
                                : "\"large\", \"weak\"");
    if (c->seed > 0 && w->keep_fills)
        oj_text_add(text,
                    c->seed > OJ_JSON_MAX_INTEGER ? ",\n  \"seed\": \"%" PRIu64 "\""
                                                  : ",\n  \"seed\": %" PRIu64,
                    c->seed);
    if (c->opset) oj_text_add(text, ",\n  \"opset\": %d", c->opset);
    add_definitions(text, c);
    add_text(text, "op", c->steps[0].name ? NULL : c->steps[0].problem.op->name);
    if (!c->steps[0].name) add_attrs(text, ",\n  ", &c->steps[0].problem);
    add_text(text, "dtype", oj_dtype_names[dtype_of(c)]);
    add_text(text, "expect", c->expect_reject ? "reject" : NULL);
}

static void put_text(FILE *out, const void *text) {
    fputs(text, out);
}

static const char *stem_of(oj_arena *arena, const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, ".json") == 0 ? oj_format(arena, "%.*s", (int)(dot - path), path) : path;
}

/* Null where a .npy file could not be written. */
static const char *compose(oj_arena *arena, const oj_case *c, const char *stem,
                           const oj_write_options *options, oj_error *error) {
    const char *name = options->name ? options->name : c->name;
    oj_writer w = {c, stem, options->seed, .arena = arena, .rule = options->rule, .error = error};
    w.keep_fills = options->keep_fills && strcmp(name, c->name) == 0 && c->observation_count == 0;
    add_header(&w, name);
    bool ok = add_inputs(&w);
    if (c->steps[0].name) add_steps(&w.text, c);
    if (!c->expect_reject) add_grads(&w.text, c);
    ok = ok && add_observed(&w);
    oj_text_add(&w.text, "\n}\n");
    const char *text = oj_text_finish(&w.text, arena);
    return ok ? text : NULL;
}

const char *oj_case_text(oj_arena *arena, const oj_case *c, const oj_write_options *options) {
    return compose(arena, c, NULL, options, NULL);
}

bool oj_case_write(const char *path, const oj_case *c, const oj_write_options *options, oj_error *error) {
    oj_arena arena = {0};
    const char *text = compose(&arena, c, stem_of(&arena, path), options, error);
    bool ok = text && oj_write_file_under(options->rule, path, put_text, text, error);
    oj_arena_free(&arena);
    return ok;
}
