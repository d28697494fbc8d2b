/* Elementary functions, comparisons, where and integer division. */
#include "ops/logic.h"
#include "planted/host/host.h"

static oj_status map(const oj_args *args, float (*f)(float)) {
    const float *x = args->in[0];
    float *y = args->out[0];
    for (int64_t i = 0, count = oj_result_count(args); i < count; i++) y[i] = f(x[i]);
    return OJ_OK;
}

static float exp_less_one(float x) {
    return expf(x) - 1;
}

static oj_status expm1_forward(const oj_args *args) {
    return map(args, oj_has_bug(args, "expm1-subtracts") ? exp_less_one : expm1f);
}

static float sin_of_remainder(float x) {
    return sinf(remainderf(x, (float)(2 * M_PI)));
}

static oj_status sin_forward(const oj_args *args) {
    return map(args, oj_has_bug(args, "sin-rounded-period") ? sin_of_remainder : sinf);
}

static oj_status round_forward(const oj_args *args) {
    return map(args, oj_has_bug(args, "round-ties-away") ? roundf : rintf);
}

/* The element of an input at position i of the result. */
static int64_t source(const oj_args *args, int input, int64_t i) {
    return oj_batch_source(&args->p->in[input], &args->p->out[0], i);
}

static float operand(const oj_args *args, int input, int64_t i) {
    return ((const float *)args->in[input])[source(args, input, i)];
}

static oj_status maximum(const oj_args *args) {
    float *y = args->out[0];
    bool keeps_nan = !oj_has_bug(args, "maximum-drops-nan");
    for (int64_t i = 0, count = oj_result_count(args); i < count; i++) {
        float a = operand(args, 0, i), b = operand(args, 1, i);
        y[i] = keeps_nan && isunordered(a, b) ? NAN : fmaxf(a, b);
    }
    return OJ_OK;
}

static oj_status at_least(const oj_args *args) {
    uint8_t *y = args->out[0];
    bool negates = oj_has_bug(args, "ge-negates-lt");
    for (int64_t i = 0, count = oj_result_count(args); i < count; i++) {
        float a = operand(args, 0, i), b = operand(args, 1, i);
        y[i] = negates ? !(a < b) : a >= b;
    }
    return OJ_OK;
}

static oj_status where(const oj_args *args) {
    const uint8_t *condition = args->in[OJ_WHERE_CONDITION];
    float *y = args->out[0];
    bool multiplies = oj_has_bug(args, "where-multiplies");
    for (int64_t i = 0, count = oj_result_count(args); i < count; i++) {
        float mask = condition[source(args, OJ_WHERE_CONDITION, i)];
        float a = operand(args, OJ_WHERE_A, i), b = operand(args, OJ_WHERE_B, i);
        y[i] = multiplies ? mask * a + (1 - mask) * b : mask != 0 ? a : b;
    }
    return OJ_OK;
}

static oj_status floor_divide(const oj_args *args) {
    const int64_t *dividends = args->in[0], *divisors = args->in[1];
    int64_t *y = args->out[0];
    bool truncates = oj_has_bug(args, "floor-divide-truncates");
    for (int64_t i = 0, count = oj_result_count(args); i < count; i++) {
        int64_t a = dividends[source(args, 0, i)], b = divisors[source(args, 1, i)];
        bool traps = b == 0 || (b == -1 && a == INT64_MIN);
        y[i] = traps ? 0 : a / b - (!truncates && a % b != 0 && (a < 0) != (b < 0));
    }
    return OJ_OK;
}

const oj_kernel oj_planted_pointwise[] = {
    {"expm1", expm1_forward, OJ_BUGS("expm1-subtracts")},
    {"sin", sin_forward, OJ_BUGS("sin-rounded-period")},
    {"round", round_forward, OJ_BUGS("round-ties-away")},
    {"maximum", maximum, NULL, oj_takes_floats, OJ_BUGS("maximum-drops-nan")},
    {"ge", at_least, NULL, oj_takes_floats, OJ_BUGS("ge-negates-lt")},
    {"where", where, NULL, oj_takes_floats, OJ_BUGS("where-multiplies")},
    {"floor_divide", .integers = floor_divide, OJ_BUGS("floor-divide-truncates")},
    {0},
};
