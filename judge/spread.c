#include "judge/spread.h"

#include "judge/row_group.h"

#include <inttypes.h>

/* Few rows say little of how many errors are independent, so each vouches for only this many. */
static const double EACH_VOUCHES_FOR = 4;

/* Of the variance of a lone row, this share may always be common to its elements. */
static const double LEAST_COMMON = 0.1;

/* An error that all elements of a lone row have in common is drawn only once, and the run's may be 0 by luck.
 * But it can only be that part of the variance which the run's errors do not show as scatter. */
static double common_variance(const oj_independence *in, double distinct) {
    double scatter = in->scatter / (in->scale * in->scale);
    return fmin(fmax(1 - scatter, LEAST_COMMON) + OJ_CHANCE / sqrt(distinct), 1);
}

/* The mean square of k independent errors varies by 2 / k of its square. */
static oj_independence independence_of(const oj_moments *moments, const oj_row_group *whole) {
    oj_row_scatter scatter = {0};
    if (moments->on_gpu) scatter = OJ_ENGINE(oj_engine_scatter)(moments->rows, moments->row_count, whole);
    for (int64_t row = 0; !moments->on_gpu && row < moments->row_count; row++)
        oj_add_scatter(&scatter, whole, &moments->rows[row]);
    double count = whole->of[OJ_COUNTED], mean = whole->of[OJ_RUN_SQUARES] / count;
    double before = whole->of[OJ_LIKE_BEFORE] / count, run = oj_group_root_mean(whole, OJ_RUN_SQUARES);
    double above = whole->of[OJ_LIKE_ABOVE] / count * whole->rows / fmax(whole->rows - 1, 1);
    double distinct = fmax(1 / (whole->rows / count + before * before), 1),
           bias = oj_group_mean(whole, OJ_RUN_LEAN);
    double vouched = fmin(distinct, EACH_VOUCHES_FOR * whole->rows);
    oj_independence in = {.coherence = fmax(fmin(2 * run, 3 * run - 2), 1),
                          .scale = fmax(run, 1),
                          .in_row = fmax(fmin(vouched, 2 * mean * mean / scatter.variance), 1),
                          .among_rows = above * above,
                          .bias = bias,
                          .scatter = fmax(run * run - bias * bias, 0),
                          .shown =
                              fmax(scatter.leans - bias * bias, 0) * whole->rows / fmax(whole->rows - 1, 1),
                          .least = 1 / vouched};
    if (whole->rows == 1) in.least = fmax(common_variance(&in, distinct) / EACH_VOUCHES_FOR, 1 / distinct);
    return in;
}

/* Rows then have errors in common, so that the mean of any number of them is that of `values` errors. */
static void limit_to(oj_independence *in, double values) {
    in->in_row = fmin(in->in_row, values);
    in->least = fmax(in->least, 1 / values);
    in->among_rows = fmax(in->among_rows, 1 / (values * in->least));
}

static void test_slices(oj_excess *most, const oj_slicing *s, bool on_gpu) {
    if (on_gpu) {
        oj_excess worst = OJ_ENGINE(oj_engine_test_slices)(s);
        if (worst.share > most->share) *most = worst;
        return;
    }
    for (int64_t index = 0; index < s->size; index++) {
        oj_row_group slice = oj_rows_of_slice(s, index, 0, 1);
        oj_test_group(most, &slice, &s->independence, s->axis, index, s->dtype);
    }
}

oj_excess oj_test_moments(const oj_moments *moments, int values, double *coherence) {
    const oj_desc *desc = &moments->got->desc;
    const int64_t count = moments->row_count;
    oj_excess most = {0};
    oj_row_group whole = {0};
    *coherence = 1;
    if (!moments->rows) return most;
    if (moments->on_gpu) whole = OJ_ENGINE(oj_engine_add_rows)(moments->rows, count);
    for (int64_t row = 0; !moments->on_gpu && row < count; row++) oj_add_row(&whole, &moments->rows[row]);
    if (whole.rows == 0) return most;
    oj_independence in = independence_of(moments, &whole);
    if (values) limit_to(&in, values);
    *coherence = in.coherence;
    oj_test_group(&most, &whole, &in, OJ_WHOLE_TENSOR, 0, desc->dtype);
    for (int axis = 0; axis < moments->outer_axes; axis++) {
        int64_t size = desc->shape[axis], inner = oj_span(desc, axis + 1, moments->outer_axes);
        if (size > 1 && size < count)
            test_slices(&most, &(oj_slicing){moments->rows, count, size, inner, axis, desc->dtype, in},
                        moments->on_gpu);
    }
    if (whole.rows > 1)
        test_slices(&most, &(oj_slicing){moments->rows, count, count, 1, OJ_ONE_ROW, desc->dtype, in},
                    moments->on_gpu);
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
    /* A result that cancels to less than its error is off by no useful share of itself. */
    if ((excess->rule == OJ_RULE_SPREAD && !excess->uniform) || fabs(excess->gain) > 1) {
        oj_text_add(text, "the error is %.2g times a right kernel's", excess->spread);
        return;
    }
    double percent = 100 * fabs(excess->gain), steps = ldexp(-excess->gain, oj_dtypes[desc->dtype].digits);
    oj_text_add(text, "%s %.*g%% too %s", excess->uniform ? "every element is" : "on average an element is",
                percent < 95 ? 2 : 4, percent, excess->gain > 0 ? "large" : "small");
    if (steps > 0.6 && steps < 0.85) oj_text_add(text, ", as if it were rounded toward zero");
}
