/* What an element of pad's result is. */
#ifndef OJ_REFERENCE_PAD_RULES_H
#define OJ_REFERENCE_PAD_RULES_H

#include "ops/pad.h"
#include "reference/piecewise.h"

enum { OJ_IN_PADDING = -1 };

/* Which index of x an index of y copies. */
OJ_INLINE_RULE int64_t oj_pad_source(const oj_padding *g, int axis, int64_t index) {
    const oj_padded_axis *a = &g->axes[axis];
    int64_t i = index - a->before, last = a->in - 1;
    int64_t first_kept = oj_max(-a->before, 0), kept = a->in - first_kept - oj_max(-a->after, 0);
    switch (g->mode) {
    case OJ_PAD_REFLECT: return i < 0 ? -i : i > last ? 2 * last - i : i;
    case OJ_PAD_REPLICATE: return oj_min(oj_max(i, 0), last);
    case OJ_PAD_CIRCULAR: return first_kept + (i - first_kept + kept) % kept;
    default: return i < 0 || i > last ? (int64_t)OJ_IN_PADDING : i;
    }
}

/* The same of a position on all axes from `first` on. */
OJ_INLINE_RULE int64_t oj_pad_sources(const oj_padding *g, int first, int64_t position) {
    int64_t source = 0, stride = 1;
    for (int axis = first; axis < g->rank; axis++) {
        int64_t i = oj_pad_source(g, axis, position % g->axes[axis].out);
        if (i == OJ_IN_PADDING) return OJ_IN_PADDING;
        source += i * stride;
        stride *= g->axes[axis].in;
        position /= g->axes[axis].out;
    }
    return source;
}

/* The value may reach a half type through f32. */
static inline oj_sides oj_pad_constant(oj_dtype dtype, double value) {
    double direct = oj_round_to(dtype, value),
           staged = oj_round_to(dtype, oj_round_to(oj_compute_dtype(dtype), value));
    if (isfinite(value) && !isfinite(staged)) return oj_just(oj_unspecified());
    return isnan(value) || direct == staged ? oj_just(oj_exact(direct))
                                            : oj_either(oj_exact(direct), oj_exact(staged));
}

#endif
