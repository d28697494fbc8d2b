#include "reference/vector_sums.h"

#include "reference/sum_total.h"
#include "reference/vectors.h"

enum { BATCH = 64 };

/* What the total of a short sum needs, with an array for each part. */
typedef struct batch {
    double value[BATCH], serial[BATCH], squares[BATCH], r[BATCH], s2[BATCH], e[BATCH], magnitude[BATCH];
    int32_t count[BATCH], alike[BATCH];
} batch;

static inline void take_total(const oj_rounding *how, const batch *b, int64_t k, const oj_planes *to) {
    const int32_t count = b->count[k] < OJ_SHORT_SUM ? b->count[k] : OJ_SHORT_SUM;
    const oj_sum sum = {b->value[k],
                        b->serial[k],
                        b->squares[k],
                        .r = b->r[k],
                        .s2 = b->s2[k],
                        .e = b->e[k],
                        .terms = {count, b->magnitude[k]}};
    const double alike = (double)count < 2 ? 0 : oj_least((double)b->alike[k] / ((double)count - 1), 1);
    oj_planes_set(to, k, oj_finite_total(how, &sum, &(oj_regularity){.alike = alike}, false));
}

OJ_ON_VECTORS static void take_totals(const oj_rounding *given, const batch *restrict b, int64_t count,
                                      oj_planes planes) {
    const oj_rounding how = oj_as_f32_sums(given);
    const oj_planes to = {planes.v, planes.r, planes.s2, planes.e};
#pragma omp simd
    for (int64_t k = 0; k < count; k++) take_total(&how, b, k, &to);
}

/* Returns a bit for each sum that is long, or may not be finite. */
static uint64_t fill_batch(const oj_rounding *how, const oj_sum *sums, int64_t step, int64_t count,
                           batch *restrict b) {
    uint64_t others = 0;
    for (int64_t k = 0; k < count; k++, sums += step) {
        b->value[k] = sums->value;
        b->serial[k] = sums->serial;
        b->squares[k] = sums->squares;
        b->r[k] = sums->r;
        b->s2[k] = sums->s2;
        b->e[k] = sums->e;
        b->magnitude[k] = sums->terms.magnitude;
        b->count[k] = (int32_t)sums->terms.count;
        b->alike[k] = (int32_t)sums->terms.alike;
        if (sums->terms.count > OJ_SHORT_SUM || sums->not_finite != 0 || oj_sum_may_overflow(how, sums))
            others |= UINT64_C(1) << k;
    }
    return others;
}

void oj_sum_totals(const oj_rounding *how, const oj_sum *sums, int64_t step, int64_t count, oj_planes to) {
    for (int64_t first = 0; first < count; first += BATCH) {
        const int64_t length = oj_min(count - first, BATCH);
        uint64_t others = UINT64_MAX >> (BATCH - length);
        if (oj_sums_in_f32(how)) {
            batch b;
            others = fill_batch(how, sums + first * step, step, length, &b);
            take_totals(how, &b, length, oj_planes_from(&to, first));
        }
        for (; others; others &= others - 1) {
            const int64_t k = first + __builtin_ctzll(others);
            oj_planes_set(&to, k, oj_sum_total(how, &sums[k * step]));
        }
    }
}
