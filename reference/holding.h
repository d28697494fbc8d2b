/* The roundings that a kernel may give a value between two steps. */
#ifndef OJ_REFERENCE_HOLDING_H
#define OJ_REFERENCE_HOLDING_H

#include "reference/ball.h"

/* Of two floating dtypes, the one with fewer digits. */
static inline oj_dtype oj_narrower(oj_dtype a, oj_dtype b) {
    return oj_dtypes[b].digits < oj_dtypes[a].digits ? b : a;
}

/* f16 and bf16: neither holds all values of the other, so a rounding to one does not stand for both. */
OJ_INLINE_RULE bool oj_are_two_halves(oj_dtype a, oj_dtype b) {
    return a != b && oj_is_half(a) && oj_is_half(b);
}

/* To its own dtype, and to a narrower one where it fits. */
typedef struct oj_holding {
    oj_rounding compute, own, narrow;
} oj_holding;

static inline oj_holding oj_holding_for(oj_dtype own, oj_dtype narrow) {
    return (oj_holding){oj_rounding_for(oj_compute_dtype(own), 0, false, false),
                        oj_rounding_for(own, 0, false, false),
                        oj_rounding_for(oj_narrower(own, narrow), 0, false, false)};
}

/* A kernel may apply a factor before a rounding or after it, so the step is relative to the value. */
OJ_INLINE_RULE oj_ball oj_held(const oj_holding *holding, oj_ball a) {
    if (oj_is_half(holding->narrow.storage)) a = oj_stored(&holding->compute, a);
    if (oj_are_two_halves(holding->own.storage, holding->narrow.storage))
        a = oj_stored_scaled(&holding->own, a);
    oj_ball narrow = oj_stored_scaled(&holding->narrow, a);
    return oj_is_unspecified(narrow) ? oj_stored_scaled(&holding->own, a) : narrow;
}

#endif
