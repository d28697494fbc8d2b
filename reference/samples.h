/* How oj_common_share judges by a few rows. Where it takes none, the share is 1. */
#ifndef OJ_REFERENCE_SAMPLES_H
#define OJ_REFERENCE_SAMPLES_H

#include "reference/ball.h"

enum { OJ_SAMPLED_ROWS = 12 };

OJ_INLINE_RULE bool oj_takes_samples(const oj_rounding *how, int64_t count) {
    return oj_rounds_to_half(how) && count / 2 >= OJ_SAMPLED_ROWS;
}

OJ_INLINE_RULE int64_t oj_sampled_row(int64_t count, int sample) {
    return sample * (count / OJ_SAMPLED_ROWS) + sample % 2;
}

/* Statistics that spread over most of a step round up as often as down, so the mean of their errors falls
 * with the root of their number. Those that lie closer, or take only a few values, may all round one way. */
OJ_INLINE_RULE double oj_share_by_samples(oj_dtype storage, int64_t count, const double *samples) {
    int apart = 0, pairs = 0, equal = 0;
    for (int i = 0; i < OJ_SAMPLED_ROWS; i++) {
        const double half_step = oj_ulp(storage, samples[i]) / 2;
        for (int k = 0; k < i; k++, pairs++) {
            apart += fabs(samples[i] - samples[k]) > half_step;
            equal += samples[i] == samples[k];
        }
    }
    return 3 * apart <= pairs || 8 * equal > pairs ? 1 : 2 / sqrt((double)count);
}

#endif
