/* What softmax, log_softmax and cross_entropy share: a walk along lines that fills the lanes whichever
 * axis the lines follow, and the two sums of the stable softmax. */
#ifndef OJ_CPU_LOGITS_H
#define OJ_CPU_LOGITS_H

#include "cpu/family.h"
#include "ops/rules.h"

/* One contiguous line, or else a line in each lane, of up to V_LANES neighbouring ones. */
typedef struct oj_strip {
    int64_t first_line, line_count;
    int64_t start, length, stride;
} oj_strip;

static inline int64_t oj_strip_count(const oj_lines *lines) {
    return lines->outer * oj_ceil_div(lines->inner, V_LANES);
}

OJ_INLINE oj_strip oj_strip_at(const oj_lines *lines, int64_t strip) {
    if (lines->inner == 1) return (oj_strip){strip, 1, strip * lines->length, lines->length, 1};
    int64_t abreast = oj_ceil_div(lines->inner, V_LANES);
    int64_t outer = strip / abreast, inner = strip % abreast * V_LANES;
    return (oj_strip){outer * lines->inner + inner, oj_min(V_LANES, lines->inner - inner),
                      outer * lines->length * lines->inner + inner, lines->length, lines->inner};
}

/* Runs the statement for each vector of a strip: `n` elements from `at`, the first of which is number
 * `k` of its line. */
#define OJ_EACH_STEP(strip, k, at, n, ...)                                                            \
    do {                                                                                              \
        if ((strip).stride == 1) {                                                                    \
            V_EACH_VECTOR(k, n, (strip).length, const int64_t at = (strip).start + (k); __VA_ARGS__); \
            break;                                                                                    \
        }                                                                                             \
        for (int64_t k = 0, n = (strip).line_count; (k) < (strip).length; (k)++) {                    \
            const int64_t at = (strip).start + (k) * (strip).stride;                                  \
            __VA_ARGS__;                                                                              \
        }                                                                                             \
    } while (0)

/* Asks for the next strip's counterpart of an element: a pass that runs in the cache calls this, or
 * memory would stand idle meanwhile. A long column does not stay in the cache, and looks down instead. */
OJ_INLINE void oj_fetch_next(oj_strip strip, const real *element) {
    int64_t across = strip.length <= 64 ? 2 * V_LANES : 8 * strip.stride;
    __builtin_prefetch(element + (strip.stride == 1 ? strip.length : across), 0, 2);
}

/* From a sum in each lane to the sum of each lane's line. */
OJ_INLINE vreal oj_strip_total(oj_strip strip, vreal sums) {
    return strip.stride == 1 ? v_set(v_sum(sums)) : sums;
}

/* Lanes past a line's end count for nothing. Lanes without a line stay finite, which keeps v_log quick. */
OJ_INLINE vreal oj_load_logits(oj_strip strip, const real *from, int64_t n) {
    return v_load_or(from, n, strip.stride == 1 ? -INFINITY : 0);
}

/* A NaN is passed over here, and reaches the result through the sum. */
OJ_INLINE vreal oj_strip_maximum(oj_strip strip, const real *x) {
    vreal even = v_set(-INFINITY), odd = even;
    OJ_EACH_STEP(strip, k, at, n, {
        vreal larger = v_max(oj_load_logits(strip, x + at, n), even);
        even = odd;
        odd = larger;
    });
    vreal largest = v_max(even, odd);
    return strip.stride == 1 ? v_set(v_largest(largest)) : largest;
}

/* The sum of exp(x - maximum). The terms go to `terms` unless that is null. `y` is only fetched. */
OJ_INLINE vreal oj_strip_exponentials(oj_strip strip, const real *x, vreal maximum, real *terms,
                                      const real *y) {
    vreal sum = {0};
    OJ_EACH_STEP(strip, k, at, n, {
        vreal term = v_exp(oj_load_logits(strip, x + at, n) - maximum);
        oj_fetch_next(strip, x + at);
        if (y) oj_fetch_next(strip, y + at);
        if (terms) v_store_part(terms + at, term, n);
        sum += term;
    });
    return oj_strip_total(strip, sum);
}

#endif
