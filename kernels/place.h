/* The operators of ops/place.h as a few visits to all items. A backend brings the loops. */
#ifndef OJ_KERNELS_PLACE_H
#define OJ_KERNELS_PLACE_H

#include "kernels/kernel.h"
#include "kernels/portable.h"
#include "ops/place.h"

/* An axis of the items, with its strides in x, in the tensor that holds the items, and in each index. */
typedef struct oj_item_axis {
    int64_t size, x, item, index[OJ_MOST_INDICES];
} oj_item_axis;

typedef struct oj_addressed_axis {
    const int64_t *index;
    int64_t lowest, size, stride;
} oj_addressed_axis;

/* The items as rows, each a run along which no index changes. */
typedef struct oj_item_walk {
    int rank, indices;
    oj_item_axis run, axes[OJ_MAX_RANK]; /* the innermost first */
    oj_addressed_axis addressed[OJ_MOST_INDICES];
    int64_t rows, group; /* only rows in one aligned group can have the same place */
} oj_item_walk;

/* Offsets. Where index k is bad, `x` is -1 - k, and `item` is its value. */
typedef struct oj_item {
    int64_t x, item;
} oj_item;

OJ_PORTABLE oj_item oj_locate_row(const oj_item_walk *walk, int64_t row) {
    oj_item at = {0, 0};
    int64_t offsets[OJ_MOST_INDICES] = {0};
    for (int axis = 0; axis < walk->rank; axis++) {
        const oj_item_axis *a = &walk->axes[axis];
        const int64_t outer = axis + 1 < walk->rank ? row / a->size : 0, position = row - outer * a->size;
        row = outer;
        at.x += position * a->x;
        at.item += position * a->item;
        for (int k = 0; k < OJ_MOST_INDICES; k++) offsets[k] += position * a->index[k];
    }
    for (int k = 0; k < OJ_MOST_INDICES && k < walk->indices && at.x >= 0; k++) {
        const oj_addressed_axis *a = &walk->addressed[k];
        const int64_t index = a->index[offsets[k]];
        if (index < a->lowest || index >= a->size)
            at.x = -1 - k, at.item = index;
        else
            at.x += (index < 0 ? index + a->size : index) * a->stride;
    }
    return at;
}

typedef enum oj_item_action {
    OJ_COPY_ITEM,  /* to = from */
    OJ_ADD_ITEM,   /* to += alpha from */
    OJ_CLEAR_ITEM, /* to = 0 */
    OJ_LIST_ITEM,  /* `to` is oj_meetings' `first`, and `from` its `next`: the item joins its place's list */
} oj_item_action;

typedef struct oj_visit {
    oj_item_walk walk;
    oj_item_action action;
    bool to_items; /* `from` is like x and `to` holds the items; else the other way round */
    bool clashes;  /* with `to_items`: several items are one element */
    void *to, *from;
    double alpha;
    void *cleared; /* optional, for a copy to items: like x, and 0 afterwards at each place that was read */
} oj_visit;

/* For scatter_reduce: the list of each place, as offsets into src plus 1, and ended by 0. */
typedef struct oj_meetings {
    int64_t *first, *next, places;
    const void *x, *src, *grad_y;
    void *y, *grad_x, *grad_src; /* null unless wanted */
    oj_dtype dtype;
    oj_combination combination;
    bool includes_self;
} oj_meetings;

typedef struct oj_placer {
    oj_zero_fn zero;
    oj_status (*visit)(const oj_args *args, const oj_visit *visit);
    oj_status (*meet)(const oj_args *args, const oj_meetings *meetings); /* oj_meet at each place */
} oj_placer;

/* Either phase, with integers too. `args->dtype` is that of the tensors that it copies or clears whole. */
oj_status oj_place(const oj_args *args, const oj_placer *placer);
oj_status oj_place_plan(const oj_args *args, oj_support *support);

#endif
