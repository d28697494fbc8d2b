/* Where a case's gradients start, and which of them each step must give. */
#include "harness/case/resolve.h"

static bool narrow_to_wanted(oj_resolver *r, oj_set *inputs) {
    const oj_value *grads = oj_pick(r, r->source->grads);
    if (!grads || grads->is_default) return true;
    r->place = grads->place;
    oj_set wanted = {0};
    for (int k = 0; k < grads->count; k++) {
        int slot = (int)grads->terms[k].value, tensor = r->tensor_of_slot[slot];
        if (tensor < 0 || !oj_set_has(inputs, tensor))
            return oj_fail(r->error, "grads names %s, which %s", r->source->slot_names[slot],
                           tensor < 0 ? "is absent" : "has no gradient here");
        oj_set_add(&wanted, tensor);
    }
    *inputs = wanted;
    return true;
}

/* A matrix may well have combinations without a gradient. A lone case that asks for one must get it. */
static bool check_unasked(oj_resolver *r, const oj_tensor_source *upstream) {
    const oj_source *source = r->source;
    bool is_asked = upstream->is_declared || (oj_is_program(source) && !source->grads.fixed);
    r->place = upstream->place;
    return !is_asked || source->key_count > 0 ||
           oj_fail(r->error, "no input gets a gradient from %s", upstream->name);
}

bool oj_resolve_backward(oj_resolver *r) {
    oj_case *c = r->c;
    const oj_source *source = r->source;
    c->starts = OJ_NEW(r->arena, int, source->upstream_count);
    c->upstreams = OJ_NEW(r->arena, oj_tensor_spec, source->upstream_count);
    for (int i = 0; i < source->upstream_count; i++) {
        int tensor = r->tensor_of_slot[source->backward + i];
        if (tensor >= 0 && oj_is_floating(c->tensors[tensor].desc.dtype))
            c->starts[c->start_count++] = tensor;
    }
    oj_graph graph = oj_case_graph(c);
    oj_set wanted = oj_graph_reached_inputs(&graph, r->arena);
    if (!narrow_to_wanted(r, &wanted)) return false;
    c->grads = oj_graph_gradients(&graph, &wanted, r->arena);
    if (!oj_set_any(&wanted)) c->start_count = 0;
    for (int i = 0; i < source->upstream_count; i++) {
        int tensor = r->tensor_of_slot[source->backward + i], start = oj_start_position(c, tensor);
        if (start < 0 ? !check_unasked(r, &source->upstreams[i])
                      : !oj_resolve_like(r, &source->upstreams[i], &c->tensors[tensor], &c->upstreams[start]))
            return false;
    }
    return true;
}
