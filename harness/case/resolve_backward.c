/* Which gradients each step must give: those on a path from a wanted input to the backward's start. */
#include "harness/case/resolve.h"

/* Gives each step every gradient that flows back to it, and marks the tensors that get one. */
static void trace_back(oj_case *c, bool *gets_gradient) {
    gets_gradient[c->backward] = true;
    for (int s = c->step_count - 1; s >= 0; s--) {
        oj_step *step = &c->steps[s];
        step->grads =
            gets_gradient[step->out[0]] ? (unsigned)oj_differentiable_inputs(&step->problem).words[0] : 0;
        for (int i = 0; i < OJ_MAX_INPUTS; i++)
            if (step->grads & OJ_BIT(i)) gets_gradient[step->in[i]] = true;
    }
}

/* Drops the gradients that lead to no wanted input. `needed` starts with those inputs. */
static void prune(oj_case *c, bool *needed) {
    for (oj_step *step = c->steps; step < c->steps + c->step_count; step++) {
        for (int i = 0; i < OJ_MAX_INPUTS; i++)
            if ((step->grads & OJ_BIT(i)) && !needed[step->in[i]]) step->grads &= ~OJ_BIT(i);
        needed[step->out[0]] = step->grads != 0;
    }
}

static bool mark_wanted(oj_resolver *r, const bool *gets_gradient, bool *wanted) {
    const oj_value *grads = oj_pick(r, r->source->grads);
    if (!grads || grads->is_default) {
        memcpy(wanted, gets_gradient, (size_t)r->c->input_count * sizeof *wanted);
        return true;
    }
    r->place = grads->place;
    for (int k = 0; k < grads->count; k++) {
        int slot = (int)grads->terms[k].value, tensor = r->tensor_of_slot[slot];
        if (tensor < 0 || !gets_gradient[tensor])
            return oj_fail(r->error, "grads names %s, which %s", r->source->slot_names[slot],
                           tensor < 0 ? "is absent" : "has no gradient here");
        wanted[tensor] = true;
    }
    return true;
}

/* A matrix may well have combinations without a gradient. A lone case that asks for one must get it. */
static bool check_unasked(oj_resolver *r) {
    const oj_source *source = r->source;
    bool is_asked = source->upstream.is_declared || (oj_is_program(source) && !source->grads.fixed);
    r->place = source->upstream.place;
    return !is_asked || source->key_count > 0 ||
           oj_fail(r->error, "no input gets a gradient from %s", source->upstream.name);
}

bool oj_resolve_backward(oj_resolver *r) {
    oj_case *c = r->c;
    if (r->source->backward < 0) return true;
    bool *gets_gradient = OJ_NEW(r->arena, bool, c->tensor_count),
         *needed = OJ_NEW(r->arena, bool, c->tensor_count);
    c->backward = r->tensor_of_slot[r->source->backward];
    trace_back(c, gets_gradient);
    if (!mark_wanted(r, gets_gradient, needed)) return false;
    prune(c, needed);
    if (needed[c->backward])
        return oj_resolve_like(r, &r->source->upstream, &c->tensors[c->backward], &c->upstream);
    c->backward = -1;
    return check_unasked(r);
}
