#include "kernels/place.h"

enum { X = OJ_PLACE_X };

static bool continues(const oj_item_axis *inner, const oj_item_axis *outer) {
    bool all = outer->x == inner->x * inner->size && outer->item == inner->item * inner->size;
    for (int k = 0; k < OJ_MOST_INDICES; k++) all &= outer->index[k] == inner->index[k] * inner->size;
    return all;
}

static void add_outer_axis(oj_item_walk *walk, oj_item_axis axis, bool indexed) {
    oj_item_axis *last = walk->rank > 0 ? &walk->axes[walk->rank - 1] : &walk->run;
    if (axis.size == 1) return;
    if (last->size == 1 && !indexed)
        *last = axis;
    else if (last->size > 1 && continues(last, &axis))
        last->size *= axis.size;
    else
        walk->axes[walk->rank++] = axis;
}

static oj_item_walk walk_of(const oj_args *args, const oj_placing *g) {
    const oj_desc *x = &args->p->in[X];
    oj_desc selecting = g->items;
    if (!g->scatters) selecting.rank = g->dim + g->index_rank;
    oj_item_walk walk = {.indices = g->indices, .run = {.size = 1}};
    int64_t item_strides[OJ_MAX_RANK], index_strides[OJ_MOST_INDICES][OJ_MAX_RANK] = {{0}};
    oj_source_strides(args->p, g, item_strides);
    for (int k = 0; k < g->indices; k++) {
        const int input = g->first_index + k;
        const oj_index_range range = args->p->op->index_range(args->p, input);
        walk.addressed[k] = (oj_addressed_axis){args->in[input], range.lowest, range.limit,
                                                oj_span(x, g->dim + k + 1, x->rank)};
        oj_broadcast_strides(&args->p->in[input], &selecting, index_strides[k]);
    }
    const int after = g->dim + (g->scatters ? 1 : g->index_rank);
    for (int axis = g->items.rank - 1; axis >= 0; axis--) {
        oj_item_axis a = {g->items.shape[axis], .item = item_strides[axis]};
        bool indexed = false;
        if (axis < g->dim || axis >= after)
            a.x = oj_span(x, (axis < g->dim ? axis : axis + x->rank - g->items.rank) + 1, x->rank);
        for (int k = 0; k < g->indices; k++) indexed |= (a.index[k] = index_strides[k][axis]) != 0;
        add_outer_axis(&walk, a, indexed);
    }
    walk.rows = oj_count(&g->items) / walk.run.size;
    walk.group = oj_max(oj_span(&g->items, g->dim, g->items.rank) / walk.run.size, 1);
    return walk;
}

typedef struct job {
    const oj_args *args;
    const oj_placer *placer;
    oj_placing g;
    oj_status status; /* after a failure nothing more is done */
    void *cleared;    /* by the next visit */
} job;

static void visit(job *j, oj_item_action action, bool to_items, void *to, const void *from) {
    if (j->status != OJ_OK || oj_count(&j->g.items) == 0) return;
    const bool clashes = j->g.source >= 0 && oj_count(&j->args->p->in[j->g.source]) < oj_count(&j->g.items);
    const oj_visit v = {walk_of(j->args, &j->g),
                        action,
                        to_items,
                        to_items && clashes,
                        to,
                        (void *)from,
                        j->g.alpha,
                        j->cleared};
    j->status = j->placer->visit(j->args, &v);
}

static void zero(job *j, void *data, size_t bytes) {
    if (j->status == OJ_OK) j->status = j->placer->zero(j->args, data, bytes);
}

static void zero_gradient(job *j, int input) {
    if (j->args->wanted & OJ_BIT(input))
        zero(j, j->args->grad[input], oj_staged_bytes(j->args, &j->args->p->in[input]));
}

static size_t carve_lists(const oj_args *args, oj_meetings *m) {
    size_t bytes = 0;
    m->places = oj_count(&args->p->in[X]);
    m->first = oj_carve(args->workspace, &bytes, (size_t)m->places * sizeof(int64_t));
    m->next = oj_carve(args->workspace, &bytes,
                       (size_t)oj_count(&args->p->in[oj_placing_of(args->p).source]) * sizeof(int64_t));
    return bytes;
}

static void reduce(job *j, bool forward) {
    const oj_args *args = j->args;
    oj_meetings m = {.x = args->in[X],
                     .src = args->in[j->g.source],
                     .grad_y = args->grad_y,
                     .y = forward ? args->out[0] : NULL,
                     .grad_x = args->grad[X],
                     .grad_src = args->grad[j->g.source],
                     .dtype = args->dtype,
                     .combination = j->g.combination,
                     .includes_self = j->g.includes_self};
    carve_lists(args, &m);
    if (!forward) zero_gradient(j, j->g.source);
    zero(j, m.first, (size_t)m.places * sizeof(int64_t));
    visit(j, OJ_LIST_ITEM, false, m.first, m.next);
    if (j->status == OJ_OK) j->status = j->placer->meet(args, &m);
}

static void write_backward(job *j) {
    const oj_args *args = j->args;
    const int source = j->g.source;
    const bool wants_source = args->wanted & OJ_BIT(source);
    const bool copies = j->g.alpha == 1 && oj_count(&args->p->in[source]) == oj_count(&j->g.items);
    if (args->wanted & OJ_BIT(X)) {
        j->status = oj_copy_whole(args, &args->p->in[X], args->grad[X], args->grad_y);
        if (j->g.combination == OJ_BY_REPLACING && wants_source && copies)
            j->cleared = args->grad[X];
        else if (j->g.combination == OJ_BY_REPLACING)
            visit(j, OJ_CLEAR_ITEM, false, args->grad[X], NULL);
    }
    if (!wants_source) return;
    if (!copies) zero_gradient(j, source);
    visit(j, copies ? OJ_COPY_ITEM : OJ_ADD_ITEM, true, args->grad[source], args->grad_y);
}

oj_status oj_place(const oj_args *args, const oj_placer *placer) {
    job j = {args, placer, oj_placing_of(args->p), OJ_OK};
    const bool forward = args->call->phase == OJ_FORWARD;
    if (args->p->op->tag == OJ_SCATTER_REDUCE) {
        reduce(&j, forward);
    } else if (j.g.source < 0 && forward) {
        visit(&j, OJ_COPY_ITEM, true, args->out[0], args->in[X]);
    } else if (j.g.source < 0) {
        zero_gradient(&j, X);
        visit(&j, OJ_ADD_ITEM, false, args->grad[X], args->grad_y);
    } else if (forward) {
        j.status = oj_copy_whole(args, &args->p->in[X], args->out[0], args->in[X]);
        visit(&j, j.g.combination == OJ_BY_SUM ? OJ_ADD_ITEM : OJ_COPY_ITEM, false, args->out[0],
              args->in[j.g.source]);
    } else {
        write_backward(&j);
    }
    return j.status;
}

oj_status oj_place_plan(const oj_args *args, oj_support *support) {
    if (args->p->op->tag == OJ_SCATTER_REDUCE)
        support->workspace_bytes = carve_lists(args, &(oj_meetings){0});
    return OJ_OK;
}
