#include "judge/spread.h"

#include <inttypes.h>

/* What a right kernel's errors may come to, in deviations, however many there are: their root mean square
 * in a whole tensor, their mean there, and either in a row or slice, which may share one rounded statistic.
 */
static const double WHOLE_SPREAD = 1.2, WHOLE_LEAN = 0.15, PART = 2;

/* The room for chance, in standard errors. */
static const double CHANCE = 6;

/* A kernel may lean this many times as far as the rounded run. */
static const double RUN_LEANS = 1.5;

/* Few rows say little of how many errors are independent, so each vouches for only this many. */
static const double EACH_VOUCHES_FOR = 4;

/* Of the variance of a lone row, this share may always be common to its elements. */
static const double LEAST_COMMON = 0.1;

typedef struct group {
    double rows, of[OJ_MOMENT_COUNT];
} group;

/* What the rounded run and the result's repetitions say of how many errors are independent. */
typedef struct independence {
    double coherence;  /* by how much the run's errors exceed independent ones, with room for its own luck */
    double scale;      /* the same without that room, which the mean has in its standard error */
    double in_row;     /* independent errors in a row */
    double among_rows; /* the share of pairs of rows that are copies */
    double bias;       /* the run's mean error */
    double shown, least; /* the variance of a row's mean error: in the run, and whatever the run shows */
} independence;

static void add_row(group *g, const oj_row_moments *row) {
    g->rows += row->of[OJ_COUNTED] > 0;
    for (int m = 0; m < OJ_MOMENT_COUNT; m++) g->of[m] += (double)row->of[m];
}

static double mean_of(const group *g, oj_moment m) {
    return g->of[m] / g->of[OJ_COUNTED] / OJ_DEVIATION_STEPS;
}

static double root_mean_of(const group *g, oj_moment m) {
    return sqrt(g->of[m] / g->of[OJ_COUNTED]) / OJ_DEVIATION_STEPS;
}

/* An error that all elements of a lone row have in common is drawn only once, and the run's may be 0 by luck.
 * But it can only be that part of the variance which the run's errors do not show as scatter. */
static double common_variance(double run, double bias, double distinct) {
    double scatter = (run * run - bias * bias) / fmax(run * run, 1);
    return fmin(fmax(1 - scatter, LEAST_COMMON) + CHANCE / sqrt(distinct), 1);
}

/* The mean square of k independent errors varies by 2 / k of its square. */
static independence independence_of(const oj_moments *moments, const group *whole) {
    double count = whole->of[OJ_COUNTED], mean = whole->of[OJ_RUN_SQUARES] / count, variance = 0, leans = 0;
    for (const oj_row_moments *row = moments->rows; row < moments->rows + moments->row_count; row++) {
        double n = (double)row->of[OJ_COUNTED];
        if (n == 0) continue;
        double off = (double)row->of[OJ_RUN_SQUARES] / n - mean, lean = (double)row->of[OJ_RUN_LEAN] / n;
        variance += n * off * off / count;
        leans += n * lean * lean / count / (OJ_DEVIATION_STEPS * OJ_DEVIATION_STEPS);
    }
    double before = whole->of[OJ_LIKE_BEFORE] / count, run = root_mean_of(whole, OJ_RUN_SQUARES);
    double above = whole->of[OJ_LIKE_ABOVE] / count * whole->rows / fmax(whole->rows - 1, 1);
    double distinct = fmax(1 / (whole->rows / count + before * before), 1),
           bias = mean_of(whole, OJ_RUN_LEAN);
    double vouched = fmin(distinct, EACH_VOUCHES_FOR * whole->rows);
    independence in = {.coherence = fmax(fmin(2 * run, 3 * run - 2), 1),
                       .scale = fmax(run, 1),
                       .in_row = fmax(fmin(vouched, 2 * mean * mean / variance), 1),
                       .among_rows = above * above,
                       .bias = bias,
                       .shown = fmax(leans - bias * bias, 0) * whole->rows / fmax(whole->rows - 1, 1),
                       .least = 1 / vouched};
    if (whole->rows == 1)
        in.least = fmax(common_variance(run, bias, distinct) / EACH_VOUCHES_FOR, 1 / distinct);
    return in;
}

typedef struct limits {
    double spread, lean;
} limits;

static limits limits_of(const group *g, const independence *in, bool is_part) {
    double rows = fmax(1 / (1 / g->rows + in->among_rows), 1);
    /* Copies of one value have one error. Those within a row average out over rows that differ. */
    double copies = g->of[OJ_COPIES] / g->of[OJ_COUNTED] * fmin(1 / g->rows + sqrt(in->among_rows), 1);
    double luck = (CHANCE - 1) * sqrt(fmax(1 / (rows * in->in_row), copies));
    /* What the run shows has the scale in it already. */
    double standard_error = fmax(sqrt(in->shown / rows), in->scale * sqrt(fmax(in->least / rows, copies)));
    limits most = {WHOLE_SPREAD * (1 + hypot(in->coherence - 1, luck)),
                   in->scale * WHOLE_LEAN + CHANCE * standard_error};
    if (is_part) {
        double shared = fmax(in->coherence * PART, hypot(in->coherence, most.lean + fabs(in->bias)));
        most.spread = fmax(fmax(most.spread, shared), PART * root_mean_of(g, OJ_RUN_SQUARES));
        most.lean = fmax(most.lean, in->coherence * PART);
    }
    most.lean += RUN_LEANS * fabs(mean_of(g, OJ_RUN_LEAN));
    return most;
}

static void test(oj_excess *most, const group *g, const independence *in, int axis, int64_t index,
                 oj_dtype dtype) {
    if (g->rows == 0) return;
    double spread = root_mean_of(g, OJ_SQUARES), lean = fabs(mean_of(g, OJ_LEAN));
    limits limit = limits_of(g, in, axis != OJ_WHOLE_TENSOR);
    double share = fmax(spread / limit.spread, lean / limit.lean);
    if (share <= most->share) return;
    *most = (oj_excess){.share = share,
                        .rule = share == spread / limit.spread ? OJ_RULE_SPREAD : OJ_RULE_BIAS,
                        .axis = axis,
                        .index = index,
                        .count = (int64_t)g->of[OJ_COUNTED],
                        .spread = spread / fmax(root_mean_of(g, OJ_RUN_SQUARES), 1),
                        .gain = g->of[OJ_LEAN] / OJ_DEVIATION_STEPS /
                                fmax(g->of[OJ_SIZE] * oj_size_unit(dtype), 1),
                        .uniform = lean > 0.6 * spread,
                        .clamped = spread > OJ_MOST_DEVIATIONS / 4.0};
}

static void test_slices(oj_excess *most, const oj_moments *moments, const independence *in, int axis) {
    const oj_desc *desc = &moments->got->desc;
    int64_t size = desc->shape[axis], inner = oj_span(desc, axis + 1, moments->outer_axes);
    for (int64_t index = 0; size > 1 && size < moments->row_count && index < size; index++) {
        group slice = {0};
        for (int64_t first = index * inner; first < moments->row_count; first += size * inner)
            for (int64_t row = first; row < first + inner; row++) add_row(&slice, &moments->rows[row]);
        test(most, &slice, in, axis, index, desc->dtype);
    }
}

oj_excess oj_test_moments(const oj_moments *moments, double *coherence) {
    oj_excess most = {0};
    group whole = {0};
    *coherence = 1;
    if (!moments->rows) return most;
    for (int64_t row = 0; row < moments->row_count; row++) add_row(&whole, &moments->rows[row]);
    if (whole.rows == 0) return most;
    independence in = independence_of(moments, &whole);
    *coherence = in.coherence;
    oj_dtype dtype = moments->got->desc.dtype;
    test(&most, &whole, &in, OJ_WHOLE_TENSOR, 0, dtype);
    for (int axis = 0; axis < moments->outer_axes; axis++) test_slices(&most, moments, &in, axis);
    for (int64_t row = 0; whole.rows > 1 && row < moments->row_count; row++) {
        group one = {0};
        add_row(&one, &moments->rows[row]);
        test(&most, &one, &in, OJ_ONE_ROW, row, dtype);
    }
    most.outer_axes = moments->outer_axes;
    return most;
}

static void add_place(oj_text *text, const oj_excess *excess, const oj_desc *desc) {
    if (excess->axis >= 0)
        oj_text_add(text, "at index %" PRId64 " of axis %d, ", excess->index, excess->axis);
    if (excess->axis != OJ_ONE_ROW) return;
    oj_desc outer = *desc;
    outer.rank = excess->outer_axes;
    int64_t index[OJ_MAX_RANK];
    oj_unravel(&outer, excess->index, index);
    oj_text_add(text, "in row %s, ", oj_list_text(index, outer.rank).text);
}

void oj_describe_excess(oj_text *text, const oj_excess *excess, const oj_desc *desc) {
    add_place(text, excess, desc);
    if (excess->rule == OJ_RULE_SPREAD && !excess->uniform) {
        oj_text_add(text, "the error is %.2g times a right kernel's", excess->spread);
        return;
    }
    double percent = 100 * fabs(excess->gain), steps = ldexp(-excess->gain, oj_dtypes[desc->dtype].digits);
    oj_text_add(text, "%s %.*g%% too %s", excess->uniform ? "every element is" : "on average an element is",
                percent < 95 ? 2 : 4, percent, excess->gain > 0 ? "large" : "small");
    if (steps > 0.6 && steps < 0.85) oj_text_add(text, ", as if it were rounded toward zero");
}
