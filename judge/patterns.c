/* What a result's wrong elements have in common. */
#include "judge/diagnosis.h"

#include <inttypes.h>

/* A pattern is named only if elements that were wrong at random would show it less often than this. */
static const double CHANCE = 0.01;

static bool is_wrong(const oj_survey *survey, int64_t i) {
    return ((const float *)survey->share.data)[i] > 1;
}

/* Whether one factor other than 1 explains every wrong element. */
static bool find_common_factor(const oj_array *got, const oj_survey *survey, double *common) {
    double low = -INFINITY, high = INFINITY; /* the factors that would explain every element so far */
    double chance = 2;                       /* the first element agrees with itself */
    for (int64_t i = 0; i < oj_count(&got->desc); i++) {
        if (!is_wrong(survey, i)) continue;
        double value = oj_at(got, i), expected = oj_at(&survey->expected, i), factor = value / expected;
        if (!isfinite(factor) || !isfinite(expected)) return false;
        double slack =
            (fabs(factor) * oj_at(&survey->radius, i) + oj_ulp(got->desc.dtype, value)) / fabs(expected);
        low = fmax(low, factor - slack);
        high = fmin(high, factor + slack);
        /* Errors of about one rounding step agree as soon as they have the same sign. */
        chance *= fmin(0.5, slack / fabs(factor - 1));
    }
    *common = low / 2 + high / 2;
    return low <= high && (low > 1 || high < 1) && chance < CHANCE;
}

void oj_describe_wrong_values(oj_text *text, const oj_array *got, const oj_survey *survey) {
    int64_t count = 0, zeros = 0, not_finite = 0, truncated = 0;
    for (int64_t i = 0; i < oj_count(&got->desc); i++) {
        if (!is_wrong(survey, i)) continue;
        double value = oj_at(got, i), expected = oj_at(&survey->expected, i);
        count++;
        zeros += value == 0;
        not_finite += !isfinite(value);
        truncated += fabs(value) < fabs(expected) && fabs(value - expected) < oj_ulp(got->desc.dtype, value);
    }
    if (count < 3) return;
    double factor;
    if (zeros == count)
        oj_text_add(text, "every wrong element is 0\n");
    else if (not_finite == count)
        oj_text_add(text, "every wrong element is NaN or infinite\n");
    else if (truncated == count && pow(0.5, (double)count) < CHANCE)
        oj_text_add(text, "every wrong element was rounded toward zero, not to nearest\n");
    else if (find_common_factor(got, survey, &factor))
        oj_text_add(text, "every wrong element is %.5g times the expected value\n", factor);
}

typedef struct spread {
    int64_t count, first;
    int64_t low[OJ_MAX_RANK], high[OJ_MAX_RANK];
    int64_t depth; /* the farthest that one lies from the edges of the last two axes */
} spread;

static spread spread_of(const oj_survey *survey) {
    const oj_desc *desc = &survey->share.desc;
    spread s = {0};
    for (int64_t i = 0; i < oj_count(desc); i++) {
        if (!is_wrong(survey, i)) continue;
        int64_t index[OJ_MAX_RANK], depth = INT64_MAX;
        oj_unravel(desc, i, index);
        for (int axis = 0; axis < desc->rank; axis++) {
            s.low[axis] = s.count ? oj_min(s.low[axis], index[axis]) : index[axis];
            s.high[axis] = oj_max(s.high[axis], index[axis]);
            if (axis >= desc->rank - 2)
                depth = oj_min(depth, oj_min(index[axis], desc->shape[axis] - 1 - index[axis]));
        }
        s.depth = oj_max(s.depth, depth);
        if (s.count++ == 0) s.first = i;
    }
    return s;
}

static bool is_unlikely(const spread *s, int64_t part, int64_t whole) {
    return pow((double)part / (double)whole, (double)s->count) < CHANCE;
}

static const char *axis_role(const oj_desc *desc, int axis) {
    if (desc->rank < 2) return "";
    return axis == desc->rank - 1   ? " (the columns)"
           : axis == desc->rank - 2 ? " (the rows)"
           : axis == 0              ? " (the batch)"
                                    : "";
}

static bool describe_axis(oj_text *text, const oj_desc *desc, const spread *s, int axis) {
    int64_t size = desc->shape[axis], low = s->low[axis], high = s->high[axis], span = high - low + 1;
    bool at_an_end = low == 0 || high == size - 1;
    /* A range is fitted to the elements, so one of a few would always look narrow. */
    if (!is_unlikely(s, span, size) || s->count < (at_an_end ? 3 : 4) || (span > size / 2 && size - span < 8))
        return false;
    oj_text_add(text, "wrong only ");
    if (span == 1)
        oj_text_add(text, "at %sindex %" PRId64, high == size - 1 ? "the last " : "", low);
    else if (high == size - 1)
        oj_text_add(text, "in the last %" PRId64 ", from index %" PRId64 " on,", span, low);
    else
        oj_text_add(text, "from index %" PRId64 " to %" PRId64, low, high);
    oj_text_add(text, " of axis %d%s\n", axis, axis_role(desc, axis));
    return true;
}

void oj_describe_wrong_places(oj_text *text, const oj_survey *survey) {
    const oj_desc *desc = &survey->share.desc;
    spread s = spread_of(survey);
    int64_t total = oj_count(desc);
    bool named = false;
    for (int axis = 0; axis < desc->rank; axis++) {
        bool on_axis = describe_axis(text, desc, &s, axis);
        named |= on_axis && axis >= desc->rank - 2;
    }
    if (desc->rank >= 2 && !named) {
        int64_t height = desc->shape[desc->rank - 2], width = desc->shape[desc->rank - 1],
                thickness = s.depth + 1;
        int64_t inner = oj_max(height - 2 * thickness, 0) * oj_max(width - 2 * thickness, 0);
        if (thickness <= 4 && is_unlikely(&s, height * width - inner, height * width))
            oj_text_add(text, "wrong only on the border of the last two axes, %" PRId64 " deep\n", thickness);
    }
    /* Where a 16-bit index, a grid's limit or a float's integers run out. */
    for (int64_t limit = INT64_C(1) << 24; limit >= 1 << 15; limit /= 2) {
        if (s.first < limit - 1 || s.first > limit + limit / 64 || !is_unlikely(&s, total - s.first, total))
            continue;
        oj_text_add(text, "wrong only past index %" PRId64 " in row-major order\n",
                    oj_min(s.first, limit) - 1);
    }
}
