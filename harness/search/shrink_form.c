/* Moves that take away what a call has besides its sizes and values. */
#include "harness/search/moves.h"

static bool attempt_grads(oj_shrinker *sh, const oj_set *grads) {
    oj_draft candidate = oj_draft_variant(&sh->scratch, &sh->best);
    oj_draft_keep_grads(&candidate, grads);
    return oj_attempt(sh, &candidate);
}

static bool drop_grads(oj_shrinker *sh) {
    bool improved = oj_set_any(&sh->best.grads) && attempt_grads(sh, &(oj_set){0});
    OJ_FOR_EACH(i, &sh->best.grads) {
        oj_set others = sh->best.grads;
        oj_set_remove(&others, i);
        improved |= attempt_grads(sh, &others);
    }
    return improved;
}

/* Some inputs come only in pairs. */
static bool drop_inputs(oj_shrinker *sh) {
    const oj_arg_def *defs = sh->best.problem.op->inputs;
    bool improved = false;
    for (int i = 0; defs[i].name; i++)
        for (int k = i; defs[k].name; k++) {
            if (!(defs[i].flags & defs[k].flags & OJ_OPTIONAL)) continue;
            oj_problem *p = oj_edit_problem(sh);
            if (!p->in[i].present || !p->in[k].present) continue;
            p->in[i] = p->in[k] = (oj_desc){0};
            improved |= oj_attempt_problem(sh, p);
        }
    return improved;
}

static bool restore_dtypes(oj_shrinker *sh) {
    oj_problem *p = oj_edit_problem(sh);
    bool changed = false;
    for (int i = 0; p->op->inputs[i].name; i++) {
        unsigned flags = p->op->inputs[i].flags;
        oj_dtype usual = flags & OJ_INDEX ? OJ_I64 : flags & OJ_PARAMETER ? p->dtype : p->in[i].dtype;
        changed |= p->in[i].present && p->in[i].dtype != usual;
        p->in[i].dtype = usual;
    }
    return changed && oj_attempt_problem(sh, p);
}

static bool attempt_layout(oj_shrinker *sh, int tensor, oj_layout layout) {
    oj_draft candidate = oj_draft_variant(&sh->scratch, &sh->best);
    candidate.tensors[tensor].layout = layout;
    return oj_attempt(sh, &candidate);
}

/* Explicit strides give way to a layout with a name, or at least lose their offset. */
static bool simplify_layout(oj_shrinker *sh, int tensor) {
    oj_layout layout = sh->best.tensors[tensor].layout;
    if (layout.kind == OJ_CONTIGUOUS) return false;
    for (oj_layout_kind kind = OJ_CONTIGUOUS; kind < (layout.kind == OJ_EXPLICIT ? OJ_EXPLICIT : 1); kind++)
        if (oj_layout_applies(kind, sh->best.tensors[tensor].desc.rank) &&
            attempt_layout(sh, tensor, (oj_layout){kind}))
            return true;
    layout.offset = 0;
    return attempt_layout(sh, tensor, layout);
}

static bool attempt_attr(oj_shrinker *sh, int position, const oj_attr *attr) {
    oj_problem *p = oj_edit_problem(sh);
    p->attrs[position] = *attr;
    return oj_attempt_problem(sh, p);
}

static bool simplify_floats(oj_shrinker *sh, int position) {
    bool improved = false;
    for (int k = 0; k < sh->best.problem.attrs[position].count; k++) {
        oj_attr attr = sh->best.problem.attrs[position];
        double value = attr.floats[k], plainer[] = {1, 0, round(value)};
        for (int i = 0; i < OJ_LENGTH(plainer) && plainer[i] != value; i++) {
            attr.floats[k] = plainer[i];
            if (!attempt_attr(sh, position, &attr)) continue;
            improved = true;
            break;
        }
    }
    return improved;
}

/* Integers are lowered with the sizes. */
static bool simplify_attr(oj_shrinker *sh, int position) {
    const oj_op *op = sh->best.problem.op;
    if (oj_attr_is_default(&sh->best.problem, position)) return false;
    if (attempt_attr(sh, position, &op->defaults[position])) return true;
    oj_attr attr = sh->best.problem.attrs[position];
    /* An enumeration that must be given may decide the result's dtype, which stays. */
    bool has_default = !(op->attrs[position].flags & OJ_REQUIRED);
    for (int64_t choice = 0; attr.kind == OJ_ATTR_ENUM && has_default && choice < attr.ints[0]; choice++) {
        oj_problem *p = oj_edit_problem(sh);
        oj_set_int(p, position, choice);
        if (oj_attempt_problem(sh, p)) return true;
    }
    int count = attr.count;
    for (attr.count = 1; attr.count < count && attr.kind != OJ_ATTR_ENUM; attr.count++)
        if (attempt_attr(sh, position, &attr)) return true;
    return oj_attr_is_floating(&attr) && simplify_floats(sh, position);
}

bool oj_simplify_form(oj_shrinker *sh) {
    bool improved = drop_grads(sh);
    improved |= drop_inputs(sh);
    improved |= restore_dtypes(sh);
    for (int i = 0; i < oj_draft_tensor_count(&sh->best); i++) improved |= simplify_layout(sh, i);
    for (int i = 0; sh->best.problem.op->attrs[i].name; i++) improved |= simplify_attr(sh, i);
    return improved;
}
