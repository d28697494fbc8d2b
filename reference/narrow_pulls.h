/* The sums of oj_pulls_add in float, for the engine. They only feed a radius, and are rounded outward. */
#ifndef OJ_REFERENCE_NARROW_PULLS_H
#define OJ_REFERENCE_NARROW_PULLS_H

#include "reference/pulls.h"

enum { OJ_NARROW_LANES = 2 * OJ_LANES };

/* Up to OJ_CACHED_ROWS rows. */
typedef struct oj_narrow_rows {
    int64_t count, room; /* for a row, in whole blocks of lanes */
    float *elements;
    double *low, *high; /* by column */
} oj_narrow_rows;

oj_narrow_rows oj_narrow_rows_new(oj_arena *arena, int64_t width);

/* False unless they are exact floats, far from overflow and underflow. */
bool oj_narrow_rows_take(oj_narrow_rows *narrow, const oj_rows *rows, int64_t first, int64_t count);

/* Adds nothing and fails unless the mean and the errors are far from those too. */
bool oj_pulls_add_narrow(const oj_pulls *pulls, const oj_ball *errors, const oj_narrow_rows *rows);

#endif
