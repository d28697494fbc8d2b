/* What harness/check/redraw.c asks of each element or line, and what it makes of them. The host and the GPU
 * get the same bits. */
#ifndef OJ_HARNESS_CHECK_REDRAW_RULES_H
#define OJ_HARNESS_CHECK_REDRAW_RULES_H

#include "base/gpu.h"
#include "base/random.h"
#include "harness/check/redraw.h"

/* The elements along one axis. */
typedef struct oj_line {
    int64_t first, step, length;
} oj_line;

OJ_INLINE_RULE oj_line oj_line_of(const oj_desc *desc, int axis, int64_t number) {
    const int64_t step = oj_span(desc, axis + 1, desc->rank), length = desc->shape[axis];
    const oj_line line = {number / step * step * length + number % step, step, length};
    return line;
}

/* ---- Measuring ---- */

/* The parts' squares are added in their order. */
enum { OJ_MEASURED_PART = 4096 };

typedef struct oj_measures {
    double low, high, squares; /* NaN counts as infinite */
} oj_measures;

OJ_INLINE_RULE void oj_add_measures(oj_measures *sum, oj_measures more) {
    sum->low = more.low < sum->low ? more.low : sum->low;
    sum->high = more.high > sum->high ? more.high : sum->high;
    sum->squares += more.squares;
}

OJ_INLINE_RULE oj_measures oj_measure_part(const oj_array *array, int64_t part) {
    oj_measures sum = {INFINITY, -INFINITY, 0};
    const int64_t end = oj_min((part + 1) * OJ_MEASURED_PART, oj_count(&array->desc));
    for (int64_t i = part * OJ_MEASURED_PART; i < end; i++) {
        const double value = oj_at(array, i);
        const oj_measures one = {value, isnan(value) ? INFINITY : value, value * value};
        oj_add_measures(&sum, one);
    }
    return sum;
}

OJ_ENGINE_EXPORT void oj_engine_measure(const oj_array *array, oj_measures *parts, int64_t count);

/* ---- Properties ---- */

typedef enum oj_property {
    /* Of a line along the plan's axis that is not all zeros. */
    OJ_EXPONENTIALS_SUM_TO_ONE,
    OJ_SQUARES_SUM_TO_ONE,
    OJ_SIZES_SUM_TO_ONE,
    /* Of an element. */
    OJ_IS_WHOLE,
    OJ_IS_AN_END,
    OJ_IS_HIDDEN_OR_FAR_SMALLER, /* as where -1e9 stands for -inf among the logits */
    OJ_IS_POWER_OF_TWO,
    OJ_ROW_RISES,
    OJ_ROW_FALLS,
    /* Of an element of square matrices. */
    OJ_IS_UPPER,
    OJ_IS_LOWER,
    OJ_IS_SYMMETRIC,
} oj_property;

OJ_INLINE_RULE bool oj_sums_to_one(const oj_array *array, oj_property property, oj_line line) {
    const double slack = fmax(4 * oj_ulp(array->desc.dtype, 1), 1e-5);
    double total = 0;
    for (int64_t k = 0; k < line.length && total - 1 <= slack; k++) {
        const double value = oj_at(array, line.first + k * line.step);
        total += property == OJ_SQUARES_SUM_TO_ONE ? value * value
                 : property == OJ_SIZES_SUM_TO_ONE ? fabs(value)
                                                   : exp(value);
    }
    return total == 0 || fabs(total - 1) <= slack;
}

OJ_INLINE_RULE bool oj_has_property(const oj_array *array, const oj_redraw *plan, oj_property property,
                                    int64_t i) {
    if (property <= OJ_SIZES_SUM_TO_ONE)
        return oj_sums_to_one(array, property, oj_line_of(&array->desc, plan->axis, i));
    const double value = oj_at(array, i);
    const int64_t n = array->desc.rank ? array->desc.shape[array->desc.rank - 1] : 1;
    switch (property) {
    case OJ_IS_WHOLE: return value == trunc(value);
    case OJ_IS_AN_END: return value == plan->low || value == plan->high;
    case OJ_IS_HIDDEN_OR_FAR_SMALLER: return value == plan->low || fabs(value) < -plan->low / 100;
    case OJ_IS_POWER_OF_TWO: return oj_double_bits(value) << 12 == 0;
    case OJ_ROW_RISES: return i % n == 0 || value >= oj_at(array, i - 1);
    case OJ_ROW_FALLS: return i % n == 0 || value <= oj_at(array, i - 1);
    case OJ_IS_UPPER: return i / n % n <= i % n || value == 0;
    case OJ_IS_LOWER: return i / n % n >= i % n || value == 0;
    default: return value == oj_at(array, i - (i / n % n - i % n) * (n - 1));
    }
}

/* Whether all `count` lines or elements have it. */
OJ_ENGINE_EXPORT bool oj_engine_all_have(const oj_array *array, const oj_redraw *plan, oj_property property,
                                         int64_t count);

/* ---- Drawing ---- */

typedef struct oj_drawing {
    oj_array old, out;
    oj_redraw plan;
    uint64_t key;
    double from, to;
} oj_drawing;

OJ_INLINE_RULE void oj_draw_element(const oj_drawing *d, int64_t i) {
    const oj_redraw *plan = &d->plan;
    const double old = oj_at(&d->old, i);
    const uint64_t counter = plan->kind == OJ_SCATTERED ? (uint64_t)i : oj_random(0, oj_double_bits(old));
    double share = oj_random_unit(oj_random(d->key, counter));
    if (plan->kind == OJ_ORDERED) {
        share = (old / 2 - plan->low / 2) / (plan->high / 2 - plan->low / 2);
        share *= (1 + share) / 2;
    }
    const double value = plan->kind == OJ_MAPPED && old == 0 ? old : d->from * (1 - share) + d->to * share;
    oj_store(d->out.data, d->out.desc.dtype, i, plan->is_whole ? round(value) : value);
}

/* Each element that is not 0 takes the place of the next such one. */
OJ_INLINE_RULE void oj_rotate_line(const oj_drawing *d, oj_line line) {
    double carried = 0;
    for (int64_t k = line.length - 1; k >= 0 && carried == 0; k--)
        carried = oj_at(&d->old, line.first + k * line.step);
    for (int64_t k = 0; k < line.length; k++) {
        const double old = oj_at(&d->old, line.first + k * line.step);
        oj_store(d->out.data, d->out.desc.dtype, line.first + k * line.step, old == 0 ? old : carried);
        carried = old == 0 ? carried : old;
    }
}

/* A line of a rotation, or else an element. */
OJ_INLINE_RULE void oj_draw_item(const oj_drawing *d, int64_t i) {
    if (d->plan.kind == OJ_ROTATED)
        oj_rotate_line(d, oj_line_of(&d->out.desc, d->plan.axis, i));
    else
        oj_draw_element(d, i);
}

OJ_ENGINE_EXPORT void oj_engine_draw(const oj_drawing *drawing, int64_t count);

#endif
