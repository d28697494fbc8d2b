#include "harness/check/call_text.h"

#include "base/json.h"
#include "harness/case/write.h"

static void add_member(oj_text *text, const char *key, const char *value) {
    if (!value) return;
    oj_text_add(text, "  \"%s\": ", key);
    oj_json_add_string(text, value);
    oj_text_add(text, ",\n");
}

static void add_attrs(oj_text *text, const oj_problem *p) {
    oj_text_add(text, "  \"attrs\": {");
    for (int i = 0; p->op->attrs[i].name; i++) {
        oj_text_add(text, "%s\"%s\": ", i ? ", " : "", p->op->attrs[i].name);
        if (p->attrs[i].is_set)
            oj_add_attr_value(text, &p->attrs[i]);
        else
            oj_text_add(text, "null");
    }
    oj_text_add(text, "},\n");
}

static void add_tensor(oj_text *text, const oj_trial *t, int slot) {
    const oj_desc *desc = oj_trial_desc(t, slot);
    if (!desc) {
        oj_text_add(text, "null");
        return;
    }
    int64_t strides[OJ_MAX_RANK];
    oj_layout_strides(&t->setup.layouts[slot], desc, strides);
    oj_text_add(text, "{\"dtype\": \"%s\", \"shape\": %s, \"strides\": %s}", oj_dtype_names[desc->dtype],
                oj_shape_text(desc).text, oj_list_text(strides, desc->rank).text);
}

static void add_tensors(oj_text *text, const oj_trial *t, const char *key, const oj_arg_def *names,
                        int slot) {
    oj_text_add(text, "  \"%s\": {", key);
    for (int i = 0; names[i].name; i++) {
        oj_text_add(text, "%s\n    \"%s\": ", i ? "," : "", names[i].name);
        add_tensor(text, t, slot + i);
    }
    oj_text_add(text, "\n  },\n");
}

static void add_step_tensors(oj_text *text, const char *key, const oj_arg_def *names, const oj_desc *descs,
                             const int *tensors) {
    oj_text_add(text, "  \"%s\": {", key);
    for (int i = 0; names[i].name; i++) {
        oj_text_add(text, "%s\"%s\": ", i ? ", " : "", names[i].name);
        if (tensors[i] < 0)
            oj_text_add(text, "null");
        else
            oj_text_add(text, "{\"dtype\": \"%s\", \"shape\": %s, \"tensor\": %d}",
                        oj_dtype_names[descs[i].dtype], oj_shape_text(&descs[i]).text, tensors[i]);
    }
    oj_text_add(text, "}");
}

/* The primitives of a defined operator. Its inputs are the first tensors. */
static void add_graph(oj_text *text, const oj_graph *graph) {
    oj_text_add(text, "  \"steps\": [");
    for (const oj_step *step = graph->steps; step < graph->steps + graph->step_count; step++) {
        const oj_problem *p = &step->problem;
        oj_text_add(text, "%s{\n", step == graph->steps ? "" : ", ");
        add_member(text, "op", p->op->name);
        add_attrs(text, p);
        add_step_tensors(text, "inputs", p->op->inputs, p->in, step->in);
        oj_text_add(text, ",\n");
        add_step_tensors(text, "outputs", p->op->outputs, p->out, step->out);
        oj_text_add(text, "}");
    }
    oj_text_add(text, "],\n  \"result_tensors\": [");
    for (int i = 0; i < graph->result_count; i++) oj_text_add(text, "%s%d", i ? ", " : "", graph->results[i]);
    oj_text_add(text, "],\n");
}

const char *oj_call_text(oj_arena *arena, const oj_trial *t, const oj_finding *finding) {
    const oj_op *op = t->oracle->p->op;
    oj_text text = {0};
    oj_text_add(&text, "{\n");
    add_member(&text, "id", t->check->result->id);
    add_member(&text, "step", finding->step);
    add_member(&text, "probe", oj_probe_names[finding->probe]);
    add_member(&text, "setup", finding->setup);
    add_member(&text, "op", op->name);
    oj_text_add(&text, "  \"opset\": %d,\n", t->check->case_data->c->opset);
    add_attrs(&text, t->oracle->p);
    if (t->oracle->p->graph && oj_pool_takes_steps(t->worker->pool, op))
        add_graph(&text, t->oracle->p->graph);
    add_tensors(&text, t, "inputs", op->inputs, oj_input_slot(0));
    add_tensors(&text, t, "outputs", op->outputs, oj_result_slot(op, 0));
    add_tensors(&text, t, "grads", op->inputs, oj_result_slot(op, oj_gradient_of(op, 0)));
    for (int i = 0; i < op->output_count; i++) {
        if (i > 0 && !oj_has_upstream(t->oracle->p, i)) continue;
        oj_text_add(&text, "%s  \"%s\": ", i ? ",\n" : "", oj_upstream_name(arena, op, i));
        add_tensor(&text, t, oj_upstream_slot(op, i));
    }
    oj_text_add(&text, "\n}\n");
    return oj_text_finish(&text, arena);
}
