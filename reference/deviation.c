#include "reference/deviation.h"

enum { SAMPLES = 12 };

/* Statistics that spread over most of a step round up as often as down, so the mean of their errors falls
 * with the root of their number. Those that lie closer, or take only a few values, may all round one way. */
double oj_common_share(const oj_ref *ref, int64_t count,
                       double (*statistic)(const oj_ref *ref, int64_t row)) {
    if (!oj_rounds_to_half(ref->how) || count / 2 < SAMPLES) return 1;
    double samples[SAMPLES];
    int apart = 0, pairs = 0, equal = 0;
    for (int i = 0; i < SAMPLES; i++) {
        samples[i] = statistic(ref, i * (count / SAMPLES) + i % 2);
        for (int k = 0; k < i; k++, pairs++) {
            apart += fabs(samples[i] - samples[k]) > oj_ulp(ref->how->storage, samples[i]) / 2;
            equal += samples[i] == samples[k];
        }
    }
    return 3 * apart <= pairs || 8 * equal > pairs ? 1 : 2 / sqrt((double)count);
}
