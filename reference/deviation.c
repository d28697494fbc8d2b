#include "reference/deviation.h"

/* Later steps see the tightened radius as certain, so it has some room beyond the judge's. */
static const double TIGHTENING_MARGIN = 1.25;

enum { SAMPLES = 12 };

void oj_tighten(const oj_rounding *how, const oj_planes *planes, int64_t count) {
    double squares = 0, counted = 0;
    for (int64_t i = 0; i < count; i++) {
        if (!(planes->s2[i] > 0 && planes->r[i] < INFINITY)) continue;
        squares += planes->e[i] * planes->e[i] / planes->s2[i];
        counted++;
    }
    double coherence = TIGHTENING_MARGIN * fmax(sqrt(squares / counted), 1);
    for (int64_t i = 0; i < count; i++)
        planes->r[i] = oj_tightened(how, oj_planes_at(planes, i), coherence).r;
}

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

/* A ball that is much smaller than the range keeps its centre, and with it its deviation. */
oj_ball oj_within(oj_ball a, double low, double high, double slack) {
    low -= slack;
    high += slack;
    if (!isfinite(a.v) || !isfinite(high - low) || 8 * oj_typical_radius(a, 1) <= high - low) return a;
    if (a.v - a.r >= low && a.v + a.r <= high) return a;
    low = fmax(low, a.v - a.r);
    high = fmin(high, a.v + a.r);
    double reach = fmax(high - a.v, a.v - low);
    if (reach <= 2 * slack) return (oj_ball){a.v, reach, fmin(a.s2, reach * reach), fmin(fabs(a.e), reach)};
    return oj_around(low / 2 + high / 2, high / 2 - low / 2);
}
