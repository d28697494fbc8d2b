/* rms_norm as models write it, with stages; layer_norm fused, without any; softmax with stored exponentials.
 */
#include "ops/norm.h"
#include "ops/softmax.h"
#include "planted/host/half.h"

enum { BLOCK = 64, LOGIT_BLOCK = 1024, SPLIT_FROM = 4096, LATE_FROM = 32768 };

static bool has_stages(const oj_args *args) {
    const oj_desc *weight = &args->p->in[OJ_NORM_WEIGHT];
    return args->p->op->tag == OJ_RMS_NORM && (!weight->present || weight->dtype == args->p->dtype);
}

static float parameter(const oj_args *args, int input, int64_t i) {
    return args->in[input] ? ((const float *)args->in[input])[i] : (float)(input == OJ_NORM_WEIGHT);
}

typedef struct statistics {
    float mean, rstd;
} statistics;

static statistics measure(const oj_args *args, const oj_norm *norm, const float *x) {
    bool narrow = oj_has_bug(args, "rms-norm-half-sum");
    double mean = 0, squares = 0;
    for (int64_t i = 0; norm->centered && i < norm->length; i++) mean += x[i] / (double)norm->length;
    for (int64_t i = 0; i < norm->length; i++) {
        squares += (x[i] - mean) * (x[i] - mean);
        if (narrow && i % BLOCK == 0) squares = oj_in_half(args, squares);
    }
    return (statistics){(float)mean, oj_in_half_if(args, has_stages(args),
                                                   1 / sqrt(squares / (double)norm->length + norm->eps))};
}

static oj_status norm_forward(const oj_args *args) {
    oj_norm norm = oj_norm_of(args->p);
    bool stages = has_stages(args) && args->in[OJ_NORM_WEIGHT],
         truncates = oj_has_bug(args, "rms-norm-truncates");
    for (int64_t row = 0; row < norm.rows; row++) {
        const float *x = (const float *)args->in[OJ_NORM_X] + row * norm.length;
        float *y = (float *)args->out[0] + row * norm.length;
        statistics s = measure(args, &norm, x);
        for (int64_t i = 0; i < norm.length; i++) {
            float z = oj_in_half_if(args, stages, (x[i] - s.mean) * s.rstd);
            y[i] = oj_cut_if(args, truncates,
                             z * parameter(args, OJ_NORM_WEIGHT, i) + parameter(args, OJ_NORM_BIAS, i));
        }
    }
    return OJ_OK;
}

static void put_input_gradient(const oj_args *args, const oj_norm *norm, int64_t row, statistics s) {
    const float *x = (const float *)args->in[OJ_NORM_X] + row * norm->length,
                *g = (const float *)args->grad_y + row * norm->length;
    float *grad = (float *)args->grad[OJ_NORM_X] + row * norm->length;
    double plain = 0, along = 0, gain = oj_has_bug(args, "rms-norm-gradient-too-small") ? 0.99 : 1;
    bool stages = has_stages(args);
    for (int64_t i = 0; i < norm->length; i++) {
        grad[i] = oj_in_half_if(args, stages, g[i] * parameter(args, OJ_NORM_WEIGHT, i));
        plain += norm->centered ? grad[i] / (double)norm->length : 0;
        along += (double)grad[i] * (x[i] - s.mean) * s.rstd / (double)norm->length;
    }
    for (int64_t i = 0; i < norm->length; i++)
        grad[i] = (float)((grad[i] - plain - (x[i] - s.mean) * s.rstd * along) * s.rstd * gain);
}

/* The workspace has the sums for the weight, and then those for the bias. */
static oj_status norm_backward(const oj_args *args) {
    oj_norm norm = oj_norm_of(args->p);
    double *sums = args->workspace;
    bool narrow = oj_has_bug(args, "layer-norm-half-statistics"),
         stalls = oj_has_bug(args, "layer-norm-half-gradient");
    int64_t summed = norm.rows - (norm.rows > SPLIT_FROM && oj_has_bug(args, "rms-norm-loses-last-row"));
    for (int64_t i = 0; i < 2 * norm.length; i++) sums[i] = 0;
    for (int64_t row = 0; row < norm.rows; row++) {
        const float *x = (const float *)args->in[OJ_NORM_X] + row * norm.length,
                    *g = (const float *)args->grad_y + row * norm.length;
        statistics s = measure(args, &norm, x);
        s = (statistics){oj_in_half_if(args, narrow, s.mean), oj_in_half_if(args, narrow, s.rstd)};
        if (args->grad[OJ_NORM_X]) put_input_gradient(args, &norm, row, s);
        for (int64_t i = 0; row < summed && i < norm.length; i++) {
            sums[i] += (double)g[i] * (x[i] - s.mean) * s.rstd;
            sums[norm.length + i] += g[i];
            if (stalls && row % BLOCK == BLOCK - 1) sums[i] = oj_in_half(args, sums[i]);
        }
    }
    for (int input = OJ_NORM_WEIGHT; input <= OJ_NORM_BIAS; input++, sums += norm.length)
        for (int64_t i = 0; args->grad[input] && i < norm.length; i++)
            ((float *)args->grad[input])[i] = (float)sums[i];
    return OJ_OK;
}

static oj_status plan_norm(const oj_args *args, oj_support *support) {
    if (has_stages(args)) support->arithmetic |= OJ_ROUNDS_STAGES;
    support->workspace_bytes = 2 * (size_t)oj_norm_of(args->p).length * sizeof(double);
    return OJ_OK;
}

/* One pass finds the largest logit and the sum, a block at a time. */
static void softmax_line(const oj_args *args, const float *x, float *y, int64_t length) {
    bool narrow = oj_has_bug(args, "softmax-half-sum"), forgets = oj_has_bug(args, "softmax-late-maximum");
    int64_t summed = length > SPLIT_FROM && oj_has_bug(args, "softmax-loses-tail")
                         ? length / LOGIT_BLOCK * LOGIT_BLOCK
                         : length;
    float top = oj_has_bug(args, "softmax-starts-from-zero") ? 0 : -INFINITY, total = 0;
    for (int64_t first = 0; first < summed; first += LOGIT_BLOCK) {
        int64_t end = oj_min(first + LOGIT_BLOCK, summed);
        float before = top, part = 0;
        for (int64_t i = first; i < end; i++) top = fmaxf(top, x[i]);
        float shift = top == -INFINITY ? 0 : top;
        for (int64_t i = first; i < end; i++) part += oj_in_half(args, expf(x[i] - shift));
        total = oj_in_half_if(args, narrow,
                              total * (forgets && first >= LATE_FROM ? 1 : expf(before - shift)) + part);
    }
    for (int64_t i = 0; i < length; i++) y[i] = oj_in_half(args, expf(x[i] - top)) / total;
}

static oj_status softmax(const oj_args *args) {
    oj_lines lines = oj_softmax_lines(args->p);
    for (int64_t first = 0; first < oj_result_count(args); first += lines.length)
        softmax_line(args, (const float *)args->in[0] + first, (float *)args->out[0] + first, lines.length);
    return OJ_OK;
}

static oj_status plan_softmax(const oj_args *args, oj_support *support) {
    support->arithmetic |= OJ_ROUNDS_STAGES;
    return oj_takes_if(args, oj_softmax_lines(args->p).inner == 1);
}

const oj_kernel oj_planted_rows[] = {
    {"rms_norm", norm_forward, norm_backward, plan_norm,
     OJ_BUGS("rms-norm-half-sum", "rms-norm-loses-last-row", "rms-norm-gradient-too-small",
             "rms-norm-truncates")},
    {"layer_norm", norm_forward, norm_backward, plan_norm,
     OJ_BUGS("layer-norm-half-statistics", "layer-norm-half-gradient")},
    {"softmax", softmax, NULL, plan_softmax,
     OJ_BUGS("softmax-half-sum", "softmax-late-maximum", "softmax-loses-tail", "softmax-starts-from-zero")},
    {0},
};
