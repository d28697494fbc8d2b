/* Operators that read or write the places in x that index tensors name.
 *
 * Their items are the elements of y for one that reads, and the values that one writes. An item's position
 * gives its place on most axes of x. On the others, from `dim` on, the indices do. */
#ifndef OJ_OPS_PLACE_H
#define OJ_OPS_PLACE_H

#include "ops/rules.h"

enum {
    OJ_INDEX_SELECT,
    OJ_INDEX_BY_TENSORS,
    OJ_INDEX_PUT,
    OJ_INDEX_ADD,
    OJ_SCATTER,
    OJ_SCATTER_REDUCE
}; /* tags */
enum { OJ_PLACE_X, OJ_MOST_INDICES = 4 };

/* How an item meets what is in its place. The first five are the choices of scatter_reduce. */
typedef enum oj_combination {
    OJ_BY_SUM,
    OJ_BY_PROD,
    OJ_BY_MEAN,
    OJ_BY_AMAX,
    OJ_BY_AMIN,
    OJ_BY_REPLACING
} oj_combination;

typedef struct oj_placing {
    oj_desc items;
    int dim;
    int first_index, indices; /* inputs, one for each axis of x that they address */
    int source;               /* the input with the items' values, or -1 */
    /* Whether the index has all the items' axes, and the source may be longer. Else the indices are
     * broadcast to `index_rank` axes from `dim` on, and the source to the items. */
    bool scatters;
    int index_rank;
    oj_combination combination;
    bool includes_self;
    double alpha; /* of each item */
} oj_placing;

/* Of a valid call. */
oj_placing oj_placing_of(const oj_problem *p);

/* The strides of the source, over the items' axes. */
void oj_source_strides(const oj_problem *p, const oj_placing *placing, int64_t *strides);

#endif
