#include "reference/piecewise.h"

#include "reference/deviation.h"

/* With this chance the other side is still within the typical radius. */
static const double LEAST_CHANCE = 1 / (OJ_DEVIATIONS * OJ_DEVIATIONS - 1);

/* A kernel may settle all exact ties alike, so the run takes the other side of each. */
OJ_RULE oj_doubt oj_doubt_of_order(oj_ball a, oj_ball b) {
    double gap = a.v - b.v, s2 = a.s2 + b.s2;
    if (!(s2 > 0 && isfinite(s2))) return (oj_doubt){0};
    return (oj_doubt){fmax(erfc(fabs(gap) / sqrt(2 * s2)) / 2, LEAST_CHANCE),
                      gap == 0 || (gap > 0) != (gap + a.e - b.e > 0)};
}

OJ_RULE oj_sides oj_weighed(oj_sides s, oj_doubt doubt) {
    oj_ball a = s.at[0], b = s.at[1];
    if (s.count == 1 || !(doubt.chance > 0) || !oj_is_finite(a) || !oj_is_finite(b)) return s;
    double height = b.v - a.v, r = fmax(a.r, fabs(height) + b.r);
    s.blurred = (oj_ball){a.v, r, a.s2 + fmin(fmax(doubt.chance, LEAST_CHANCE), 1) * r * r,
                          doubt.in_run ? height + b.e : a.e};
    return s;
}

OJ_RULE oj_ball oj_larger(oj_ball a, oj_ball b) {
    if (isnan(a.v) || isnan(b.v)) return oj_exact(NAN);
    if (oj_is_unspecified(a) || oj_is_unspecified(b)) return oj_unspecified();
    oj_ball high = a.v > b.v ? a : b, low = a.v > b.v ? b : a;
    double gap = high.v - low.v;
    if (!(gap < high.r + low.r)) return high;
    return (oj_ball){high.v, fmax(high.r, low.r - gap), isnan(low.s2) || low.s2 > high.s2 ? low.s2 : high.s2,
                     fmax(high.e, low.e - gap)};
}

/* The mean square of how far f moves when x is off by a normal error, from a few points of it. */
OJ_RULE static double variance_of(oj_stairs f, oj_ball x, double v) {
    static const double points[][2] = {{0.3, 0.27}, {1, 0.16}, {2, 0.07}}; /* deviations, and their weight */
    double s = fmin(sqrt(x.s2), x.r / 2), variance = 0;
    for (int k = 0; k < OJ_LENGTH(points); k++) {
        double below = f.at(f.context, x.v - points[k][0] * s) - v,
               above = f.at(f.context, x.v + points[k][0] * s) - v;
        variance += points[k][1] * (below * below + above * above);
    }
    return variance;
}

OJ_RULE oj_sides oj_stepped(oj_stairs f, oj_ball x) {
    if (oj_is_unspecified(x)) return oj_just(x);
    double v = f.at(f.context, x.v);
    if (x.r == 0) return oj_just(oj_exact(v));
    double low = f.at(f.context, x.v - x.r), high = f.at(f.context, x.v + x.r), r = fmax(high - v, v - low);
    if (low == high) return oj_just(oj_exact(v));
    oj_sides s =
        v == high ? oj_between(oj_exact(high), oj_exact(low)) : oj_between(oj_exact(low), oj_exact(high));
    if (s.count == 1) return s;
    double middle = f.at(f.context, low / 2 + high / 2);
    s.between = !(v == low || v == high) || !(middle == low || middle == high);
    s.blurred = (oj_ball){v, r, fmax(variance_of(f, x, v), LEAST_CHANCE * r * r),
                          f.at(f.context, x.v + fmax(fmin(x.e, x.r), -x.r)) - v};
    return s;
}

OJ_RULE static double plain_function(const void *context, double x) {
    return (*(double (*const *)(double))context)(x);
}

OJ_RULE oj_sides oj_staircase(double (*f)(double), oj_ball x) {
    return oj_stepped((oj_stairs){plain_function, (const void *)&f}, x);
}
