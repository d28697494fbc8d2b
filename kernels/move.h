/* The movements as strided copies, which is all that a backend needs to bring for most of them. */
#ifndef OJ_KERNELS_MOVE_H
#define OJ_KERNELS_MOVE_H

#include "kernels/kernel.h"
#include "kernels/sweep.h"
#include "ops/move.h"

/* Of every movement but the triangles. */
oj_status oj_move_forward(const oj_args *args);

/* The same, less repeat. Its plan follows. */
oj_status oj_move_backward(const oj_args *args, oj_zero_fn zero);
oj_status oj_move_plan(const oj_args *args, oj_support *support);

/* The sweep that sums repeat's upstream gradient, its only operand. Declines where y has too many axes,
 * counting each one's repeats as another. */
oj_status oj_repeat_sweep(const oj_args *args, oj_sweep *sweep);

/* The columns [begin, end) that tril or triu keeps in a row. */
typedef struct oj_band {
    int64_t begin, end;
} oj_band;

typedef struct oj_triangle {
    int64_t rows, columns, diagonal;
    bool upper;
} oj_triangle;

oj_triangle oj_triangle_of(const oj_problem *p);

OJ_PORTABLE oj_band oj_band_of(const oj_triangle *t, int64_t row) {
    int64_t edge = row + t->diagonal + !t->upper;
    edge = edge < 0 ? 0 : edge > t->columns ? t->columns : edge;
    oj_band band = {t->upper ? edge : 0, t->upper ? t->columns : edge};
    return band;
}

#endif
