/* A weighted mean of rows, whose weights have errors but keep their sum. Each error draws the mean toward
 * its row, so it costs their distance, and the mean stays within the rows' range. */
#ifndef OJ_REFERENCE_PULLS_H
#define OJ_REFERENCE_PULLS_H

#include "reference/deviation.h"
#include "reference/rows.h"

/* `pull` has the sums, over the rows, of the weights' errors times the distances. The rows lie from `low` to
 * `high`, and `rounding` is how far, relative to them, the mean may leave that range. */
OJ_INLINE_RULE oj_ball oj_pulled_mean(oj_ball mean, oj_ball pull, double low, double high, double rounding) {
    if (!oj_is_finite(mean)) return mean;
    return oj_within(oj_disturbed(mean, pull), low, high, mean.r + rounding * fmax(-low, high));
}

/* Many means take this many rows at a time, which stay in the cache. */
enum { OJ_CACHED_ROWS = 128 };

typedef struct oj_pulls {
    int64_t width;
    oj_planes sums; /* `v` has the mean */
    double *low, *high;
} oj_pulls;

oj_pulls oj_pulls_new(oj_arena *arena, const oj_ball *mean, int64_t width);

/* Adds `count` rows from `first` on. `errors` are those of their weights, or oj_absent. */
void oj_pulls_add(const oj_pulls *pulls, const oj_ball *errors, const oj_rows *rows, int64_t first,
                  int64_t count);

/* oj_pulled_mean of element j. */
oj_ball oj_pulled(const oj_pulls *pulls, int64_t j, oj_ball mean, double rounding);

/* Adds `count` rows from `first` on, times the values of their weights. `sums` has room for whole blocks of
 * OJ_LANES. */
void oj_mix_rows(double *sums, const oj_ball *weights, const oj_rows *rows, int64_t first, int64_t count);

#endif
