/* affine_grid: a matrix product of each pixel's homogeneous coordinates with theta. */
#include "ops/affine_grid.h"
#include "reference/reference.h"

enum { THETA = OJ_AFFINE_THETA };

/* The longest usual way is -1 + i * step, times n - 1, divided by n. That loses 8u whatever the
 * coordinate's size. A framework stores the step, whose error counts up to 1 / step times, and four
 * further stages below 1: at most three roundings of a number just above 1. */
static oj_ball coordinate(const oj_rounding *how, const oj_affine *a, int axis, int64_t i) {
    double n = (double)a->size[axis], stages = 3 * oj_stage(how, oj_around(1, how->tiny)).r;
    if (n == 1) return oj_exact(0);
    return oj_around((2 * (double)i + 1 - n) / (a->align_corners ? n - 1 : n), 8 * how->u + stages);
}

/* The coordinates along each axis. */
typedef struct axes_coordinates {
    oj_ball *along[3];
} axes_coordinates;

static const void *find_coordinates(oj_ref *ref) {
    oj_affine a = oj_affine_of(ref->p);
    axes_coordinates *all = OJ_NEW(ref->scratch, axes_coordinates, 1);
    for (int axis = 0; axis < a.axes && a.points > 0; axis++) {
        all->along[axis] = OJ_NEW(ref->scratch, oj_ball, a.size[axis]);
        for (int64_t i = 0; i < a.size[axis]; i++) all->along[axis][i] = coordinate(ref->how, &a, axis, i);
    }
    return all;
}

/* (w, h, 1) or (w, h, d, 1) */
static void homogeneous(const oj_ref *ref, const oj_affine *a, int64_t point, oj_ball *coordinates) {
    const axes_coordinates *all = ref->shared;
    for (int axis = 0; axis < a->axes; axis++) {
        coordinates[axis] = all->along[axis][point % a->size[axis]];
        point /= a->size[axis];
    }
    coordinates[a->axes] = oj_exact(1);
}

static int64_t each_point(const oj_problem *p) {
    return oj_span(&p->out[0], 0, p->out[0].rank - 1);
}

static void forward(oj_ref *ref, int64_t begin, int64_t end) {
    const oj_rounding *how = ref->how;
    oj_affine a = oj_affine_of(ref->p);
    oj_ball coordinates[4] = {0};
    for (int64_t i = begin; i < end; i++) {
        homogeneous(ref, &a, i % a.points, coordinates);
        for (int row = 0; row < a.axes; row++) {
            int64_t start = (i / a.points * a.axes + row) * (a.axes + 1);
            oj_sum sum = {0};
            for (int k = 0; k <= a.axes; k++)
                oj_sum_add(how, &sum,
                           oj_product(how, oj_get(how, &ref->in[THETA], start + k), coordinates[k]));
            oj_put(ref, 0, i * a.axes + row, oj_sum_total(how, &sum));
        }
    }
}

static int64_t each_row(const oj_problem *p) {
    return oj_span(&p->in[THETA], 0, 2);
}

/* The gradient of one row of a matrix, with the points taken by rows or by columns. */
static void add_points(const oj_ref *ref, const oj_affine *a, int64_t row, bool by_columns, oj_sum *sums) {
    const oj_rounding *how = ref->how;
    oj_ball coordinates[4] = {0};
    for (int64_t i = 0; i < a->points; i++) {
        int64_t height = a->points / a->size[0],
                point = by_columns ? i % height * a->size[0] + i / height : i;
        oj_ball upstream =
            oj_get(how, ref->upstream, (row / a->axes * a->points + point) * a->axes + row % a->axes);
        homogeneous(ref, a, point, coordinates);
        for (int k = 0; k <= a->axes; k++)
            oj_sum_add(how, &sums[k], oj_product(how, upstream, coordinates[k]));
    }
}

/* A kernel may add up a row or a plane first, and multiply by its coordinate afterwards. One that gives each
 * column a lane has larger partial sums for w, whose signs cancel only along a row. */
static void backward(oj_ref *ref, int64_t begin, int64_t end) {
    const oj_rounding *how = ref->how;
    oj_affine a = oj_affine_of(ref->p);
    for (int64_t row = begin; row < end; row++) {
        oj_sum by_rows[4] = {0}, by_columns[4] = {0};
        add_points(ref, &a, row, false, by_rows);
        add_points(ref, &a, row, true, by_columns);
        for (int k = 0; k <= a.axes; k++) {
            oj_ball total = oj_sum_total(how, &by_rows[k]);
            if (k == 0) total = oj_widen_to(total, oj_sum_total(how, &by_columns[k]));
            oj_put(ref, OJ_GRAD(THETA), row * (a.axes + 1) + k,
                   oj_regrouped(how, total, by_rows[a.axes].terms.magnitude));
        }
    }
}

const oj_reference oj_references_affine_grid[] = {
    {"affine_grid",
     {{OJ_BIT(0), each_point, forward, find_coordinates},
      {OJ_BIT(OJ_GRAD(THETA)), each_row, backward, find_coordinates}}},
    {0},
};
