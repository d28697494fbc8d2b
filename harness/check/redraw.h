/* Other elements for a user's tensor, at its own scale. They keep the properties that random data never
 * has by chance, since a kernel may rely on those. */
#ifndef OJ_HARNESS_CHECK_REDRAW_H
#define OJ_HARNESS_CHECK_REDRAW_H

#include "base/array.h"

typedef enum oj_redraw_kind {
    OJ_STAYS,     /* a mask: it has an infinity or a stand-in for one, or just two values of which one is 0 */
    OJ_SCATTERED, /* a constant: each element gets a value of its own */
    OJ_MAPPED,    /* zeros stay and equal elements stay equal, as in a triangular matrix or a rotary table */
    OJ_ORDERED,   /* sorted rows stay sorted */
    OJ_ROTATED,   /* probabilities, their logarithms, unit vectors or powers of two only change places */
} oj_redraw_kind;

typedef struct oj_redraw {
    oj_redraw_kind kind;
    double low, high, scale; /* of the elements that it has; the scale is their root mean square */
    int axis;                /* of a rotation */
    bool is_whole;
    bool is_signed; /* the caller's choice: both signs, or else only values from `low` to `high` */
} oj_redraw;

oj_redraw oj_plan_redraw(const oj_array *array);

/* Whether copies of its first row would lose such a property. */
bool oj_rows_belong_together(const oj_array *array);

/* Whether `is_signed` gives the tensor a sign that it lacks. */
bool oj_redraw_adds_sign(const oj_redraw *plan);

oj_array oj_redrawn(oj_arena *arena, const oj_array *array, const oj_redraw *plan, uint64_t key);

#endif
