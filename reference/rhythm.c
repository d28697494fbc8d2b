#include "reference/rhythm.h"

#include "reference/rows.h"

/* As in oj_rhythm_add. */
enum { SIGNS = 64, ANCHORED = 16 };

static const uint64_t SIGN = UINT64_C(1) << 63;

/* `v` has room for the signs of earlier terms before it. */
OJ_ALWAYS_INLINE void add_signs(oj_rhythm *rhythm, double *v, int64_t count) {
    uint64_t signs = rhythm->signs, last = 0;
    double periodic = 0;
#pragma omp simd
    for (uint64_t k = 0; k < SIGNS; k++) (v - SIGNS)[k] = oj_bits_double(signs << k & SIGN);
#pragma omp simd reduction(+ : periodic)
    for (int64_t k = 0; k < count; k++)
        periodic += oj_bits_double(oj_double_bits(v[k]) ^ (oj_double_bits(v[k - SIGNS]) & SIGN));
#pragma omp simd reduction(| : last)
    for (uint64_t k = 0; k < SIGNS; k++) last |= (oj_double_bits((v + count - SIGNS)[k]) & SIGN) >> k;
    rhythm->periodic += periodic;
    rhythm->signs = last;
}

/* Of terms that are not exactly 0. `s2` is null if they are exact. */
OJ_ALWAYS_INLINE void add_sizes(oj_rhythm *rhythm, const double *v, const double *s2, int64_t count) {
    double anchors[OJ_PANEL_DEPTH + 2 * ANCHORED], magnitude = 0;
    int64_t equal = 0, alike = 0;
    for (int n = 0; n < ANCHORED; n++) anchors[n] = rhythm->anchor;
    for (int64_t k = -rhythm->count & (ANCHORED - 1); k < count; k += ANCHORED) {
        const double anchor = rhythm->anchor = fabs(v[k]);
#pragma omp simd
        for (int n = 1; n <= ANCHORED; n++) anchors[k + n] = anchor;
    }
#pragma omp simd reduction(+ : magnitude, equal, alike)
    for (int64_t k = 0; k < count; k++) {
        double size = fabs(v[k]), gap = size - anchors[k];
        magnitude += size;
        equal += gap == 0;
        alike += gap * gap <= (s2 ? 4 * s2[k] : 0);
    }
    rhythm->count += count;
    rhythm->magnitude += magnitude;
    rhythm->equal += equal;
    rhythm->alike += alike;
}

OJ_FOR_EACH_INSTRUCTION_SET void oj_rhythm_add_all(oj_rhythm *rhythm, oj_planes terms, const bool *absent,
                                                   int64_t count) {
    double room[SIGNS + OJ_PANEL_DEPTH], *kept = room + SIGNS, kept_s2[OJ_PANEL_DEPTH];
    int64_t zeros = 0, present = count, counted = 0;
#pragma omp simd reduction(+ : zeros)
    for (int64_t k = 0; k < count; k++) {
        kept[k] = terms.v[k];
        zeros += terms.v[k] == 0;
    }
    if (zeros > 0 && memchr(absent, true, (size_t)count)) {
        present = 0;
        for (int64_t k = 0; k < count; present += !absent[k++]) kept[present] = terms.v[k];
    }
    add_signs(rhythm, kept, present);
    if (terms.r && zeros > 0) {
        for (int64_t k = 0; k < count; k++) {
            kept[counted] = terms.v[k];
            kept_s2[counted] = terms.s2[k];
            counted += fabs(terms.v[k]) + terms.r[k] != 0;
        }
    } else if (zeros > count - present) {
        for (int64_t k = 0; k < count; k++) {
            kept[counted] = terms.v[k];
            counted += oj_double_bits(terms.v[k]) << 1 != 0;
        }
    } else {
        counted = present;
    }
    rhythm->zeros += present - counted;
    if (terms.r)
        add_sizes(rhythm, kept, zeros > 0 ? kept_s2 : terms.s2, counted);
    else
        add_sizes(rhythm, kept, NULL, counted);
}
