/* The statistical bound of a ball, and what a reference must say for it to hold. */
#ifndef OJ_REFERENCE_DEVIATION_H
#define OJ_REFERENCE_DEVIATION_H

#include "reference/ball.h"

/* A normal error passes this many deviations less than once in 10^11 times. */
#define OJ_DEVIATIONS 7.0

/* The radius that a right kernel stays within. `coherence` is the root mean square of e / s over the
 * tensor, and at least 1: by that much its errors are known to exceed independent ones. */
static inline double oj_typical_radius(oj_ball a, double coherence) {
    double typical = OJ_DEVIATIONS * coherence * sqrt(a.s2) + 2 * fabs(a.e);
    return typical < a.r ? typical : a.r;
}

/* `a` with that radius, so that it does not grow from step to step. */
static inline oj_ball oj_tightened(const oj_rounding *how, oj_ball a, double coherence) {
    if (!how->worst && a.s2 > 0) a.r = oj_typical_radius(a, coherence);
    return a;
}

/* Tightens a whole tensor, with its own coherence. */
void oj_tighten(const oj_rounding *how, const oj_planes *planes, int64_t count);

/* A value that many elements use, as a row does its mean. Its error does not average out among them, so it
 * counts at its full size. `common` is the share of it that the whole tensor may have in common. */
oj_ball oj_shared(oj_ball a, double common);

/* That share, for `population` statistics that may be rounded to the storage type, from a few samples. */
enum { OJ_MOST_SAMPLES = 12 };
double oj_common_share(const oj_rounding *how, const double *samples, int count, int64_t population);

/* `a`, whose exact value is known to lie from `low` to `high`, and a kernel's within `slack` of that. */
oj_ball oj_within(oj_ball a, double low, double high, double slack);

#endif
