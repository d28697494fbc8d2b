/* The usual samples of grid_sample, on vectors: bilinear ones that surely lie in one cell of four pixels.
 * They get the scalar rules' bits. The balls of any other sample are open, as in reference/vectors.h. */
#ifndef OJ_REFERENCE_GRID_SAMPLE_CELLS_H
#define OJ_REFERENCE_GRID_SAMPLE_CELLS_H

#include "reference/grid_sample_rules.h"

enum { OJ_MOST_CELLS = 64, OJ_CORNERS = 4 };

typedef double oj_by_cell[OJ_MOST_CELLS];

/* A ball for each sample. */
typedef struct oj_cell_balls {
    oj_by_cell v, r, s2, e;
} oj_cell_balls;

static inline oj_ball oj_cell_ball(const oj_cell_balls *balls, int64_t k) {
    return (oj_ball){balls->v[k], balls->r[k], balls->s2[k], balls->e[k]};
}

/* Neighbouring samples of one batch item. */
typedef struct oj_cells {
    const oj_ref *ref;
    const oj_sampler *s;
    int64_t item, place, count;
    bool any; /* else nothing below is set, and the functions on them must not be called */
    oj_by_cell from_low[2], from_high[2];       /* by axis: the position's distances from the two pixels */
    oj_by_cell radius[2];                       /* NaN unless it lies in a cell */
    int64_t offsets[OJ_CORNERS][OJ_MOST_CELLS]; /* in a plane, or OUTSIDE; the first axis varies fastest */
} oj_cells;

/* Takes the samples of the whole grid from `begin` on, as many as fit, and none from `end` on. */
void oj_cells_find(oj_cells *cells, const oj_ref *ref, const oj_sampler *s, int64_t begin, int64_t end);

/* A channel's y. */
void oj_cells_mix(const oj_cells *cells, int64_t channel, oj_cell_balls *y);

/* What it adds to the derivative by each coordinate, before the axis's scale. */
void oj_cells_slopes(const oj_cells *cells, int64_t channel, oj_cell_balls terms[2]);

/* What it adds to the gradient of each corner. */
void oj_cells_spread(const oj_cells *cells, int64_t channel, oj_cell_balls terms[OJ_CORNERS]);

#endif
