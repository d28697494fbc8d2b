/* sort and topk: the first elements of each line, in order. */
#ifndef OJ_OPS_SORT_H
#define OJ_OPS_SORT_H

#include "ops/rules.h"

enum { OJ_SORT, OJ_TOPK }; /* tags */

enum { OJ_SORT_X };
enum { OJ_SORT_Y, OJ_SORT_INDICES };
enum { OJ_SORT_DIM, OJ_SORT_DESCENDING, OJ_SORT_STABLE };
enum { OJ_TOPK_K = OJ_SORT_DESCENDING + 1 }; /* `largest` is topk's OJ_SORT_DESCENDING */

typedef struct oj_sort {
    oj_lines x, y;
    bool descending, stable;
} oj_sort;

/* Of a valid call. */
oj_sort oj_sort_of(const oj_problem *p);

#endif
