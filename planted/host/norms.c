/* layer_norm, instance_norm and batch_norm. */
#include "ops/batch_norm.h"
#include "planted/host/host.h"

static double parameter(const oj_args *args, int input, int64_t i, double otherwise) {
    return args->in[input] ? ((const float *)args->in[input])[i] : otherwise;
}

static double row_variance(const oj_args *args, const float *x, int64_t length, double mean) {
    double squares = 0, unit = 1;
    if (oj_has_bug(args, "layer-norm-one-pass")) {
        for (int64_t i = 0; i < length; i++) squares += (double)x[i] * x[i];
        return fmaxf((float)(squares / length) - (float)(mean * mean), 0);
    }
    if (oj_has_bug(args, "layer-norm-scales-by-zero")) {
        unit = 0;
        for (int64_t i = 0; i < length; i++) unit = fmax(unit, fabs(x[i] - mean));
    }
    for (int64_t i = 0; i < length; i++) squares += (x[i] - mean) / unit * ((x[i] - mean) / unit);
    return squares * unit * unit / (oj_has_bug(args, "layer-norm-unbiased") ? oj_max(length - 1, 1) : length);
}

static oj_status layer_norm(const oj_args *args) {
    oj_norm norm = oj_norm_of(args->p);
    double eps = oj_has_bug(args, "layer-norm-no-epsilon") ? 0 : norm.eps;
    const float *bias = args->in[OJ_NORM_BIAS];
    bool has_bias =
        args->p->in[oj_has_bug(args, "layer-norm-assumes-bias") ? OJ_NORM_WEIGHT : OJ_NORM_BIAS].present;
    for (int64_t row = 0; row < norm.rows; row++) {
        const float *x = (const float *)args->in[OJ_NORM_X] + row * norm.length;
        float *y = (float *)args->out[0] + row * norm.length;
        double mean = 0;
        for (int64_t i = 0; i < norm.length; i++) mean += x[i];
        mean /= norm.length;
        double scale = 1 / sqrt(row_variance(args, x, norm.length, mean) + eps);
        for (int64_t i = 0; i < norm.length; i++)
            y[i] = (x[i] - mean) * scale * parameter(args, OJ_NORM_WEIGHT, i, 1) +
                   (has_bias ? bias[i] : parameter(args, OJ_NORM_BIAS, i, 0));
    }
    return OJ_OK;
}

static oj_status instance_norm(const oj_args *args) {
    oj_norm norm = oj_norm_of(args->p);
    bool by_item = oj_has_bug(args, "instance-norm-parameters-by-item");
    for (int64_t row = 0; row < norm.rows; row++) {
        const float *x = (const float *)args->in[OJ_NORM_X] + row * norm.length;
        int64_t channel = by_item ? row / norm.outer : row % norm.groups;
        double mean = 0;
        for (int64_t i = 0; i < norm.length; i++) mean += x[i];
        mean /= norm.length;
        double scale = 1 / sqrt(row_variance(args, x, norm.length, mean) + norm.eps);
        for (int64_t i = 0; i < norm.length; i++)
            ((float *)args->out[0])[row * norm.length + i] =
                (x[i] - mean) * scale * parameter(args, OJ_NORM_WEIGHT, channel, 1) +
                parameter(args, OJ_NORM_BIAS, channel, 0);
    }
    return OJ_OK;
}

/* Of one channel. Forward saves them for backward. */
typedef struct statistics {
    double mean, variance;
} statistics;

/* The k-th element of a channel. */
static int64_t place(const oj_batch_norm *norm, int64_t channel, int64_t k) {
    return (k / norm->inner * norm->channels + channel) * norm->inner + k % norm->inner;
}

static statistics batch_statistics(const oj_batch_norm *norm, const float *x, int64_t channel) {
    statistics s = {0};
    for (int64_t k = 0; k < norm->count; k++) s.mean += x[place(norm, channel, k)];
    s.mean /= norm->count;
    for (int64_t k = 0; k < norm->count; k++) {
        double deviation = x[place(norm, channel, k)] - s.mean;
        s.variance += deviation * deviation / norm->count;
    }
    return s;
}

static void update_running(const oj_args *args, const oj_batch_norm *norm, int64_t c, statistics running,
                           statistics batch) {
    float *mean = args->out[OJ_NEW_RUNNING_MEAN], *variance = args->out[OJ_NEW_RUNNING_VAR];
    if (!oj_has_bug(args, "batch-norm-biased-running")) batch.variance *= norm->count / (norm->count - 1.0);
    if (norm->count == 0) batch = running;
    mean[c] = (1 - norm->momentum) * running.mean + norm->momentum * batch.mean;
    variance[c] = (1 - norm->momentum) * running.variance + norm->momentum * batch.variance;
}

static oj_status batch_norm_forward(const oj_args *args) {
    oj_batch_norm norm = oj_batch_norm_of(args->p);
    const float *x = args->in[OJ_NORM_X];
    float *y = args->out[0];
    statistics *saved =
        norm.training || !oj_has_bug(args, "batch-norm-stale-statistics") ? args->saved : NULL;
    for (int64_t c = 0; c < norm.channels; c++) {
        statistics running = {parameter(args, OJ_RUNNING_MEAN, c, 0), parameter(args, OJ_RUNNING_VAR, c, 1)};
        statistics s = norm.training ? batch_statistics(&norm, x, c) : running;
        if (saved) saved[c] = s;
        if (args->out[OJ_NEW_RUNNING_MEAN]) update_running(args, &norm, c, running, s);
        double scale = 1 / sqrt(s.variance + norm.eps);
        for (int64_t k = 0; k < norm.count; k++)
            y[place(&norm, c, k)] =
                (x[place(&norm, c, k)] - s.mean) * scale * parameter(args, OJ_NORM_WEIGHT, c, 1) +
                parameter(args, OJ_NORM_BIAS, c, 0);
    }
    return OJ_OK;
}

static oj_status batch_norm_backward(const oj_args *args) {
    oj_batch_norm norm = oj_batch_norm_of(args->p);
    const float *x = args->in[OJ_NORM_X], *upstream = args->grad_y;
    float *grad = args->grad[OJ_NORM_X];
    for (int64_t c = 0; c < norm.channels; c++) {
        statistics s = ((const statistics *)args->saved)[c];
        double scale = 1 / sqrt(s.variance + norm.eps), sum = 0, dot = 0;
        for (int64_t k = 0; k < norm.count; k++) {
            sum += upstream[place(&norm, c, k)];
            dot += upstream[place(&norm, c, k)] * (x[place(&norm, c, k)] - s.mean) * scale;
        }
        if (args->grad[OJ_NORM_WEIGHT]) ((float *)args->grad[OJ_NORM_WEIGHT])[c] = dot;
        if (args->grad[OJ_NORM_BIAS]) ((float *)args->grad[OJ_NORM_BIAS])[c] = sum;
        for (int64_t k = 0; grad && k < norm.count; k++) {
            int64_t i = place(&norm, c, k);
            double through_statistics =
                norm.training ? (sum + (x[i] - s.mean) * scale * dot) / norm.count : 0;
            grad[i] = (upstream[i] - through_statistics) * scale * parameter(args, OJ_NORM_WEIGHT, c, 1);
        }
    }
    return OJ_OK;
}

static oj_status plan_batch_norm(const oj_args *args, oj_support *support) {
    oj_batch_norm norm = oj_batch_norm_of(args->p);
    if (norm.training || !oj_has_bug(args, "batch-norm-null-statistics"))
        support->saved_bytes = (size_t)norm.channels * sizeof(statistics);
    return OJ_OK;
}

const oj_kernel oj_planted_norms[] = {
    {"layer_norm", layer_norm,
     OJ_BUGS("layer-norm-no-epsilon", "layer-norm-unbiased", "layer-norm-one-pass",
             "layer-norm-scales-by-zero", "layer-norm-assumes-bias")},
    {"instance_norm", instance_norm, OJ_BUGS("instance-norm-parameters-by-item")},
    {"batch_norm", batch_norm_forward, batch_norm_backward, plan_batch_norm,
     OJ_BUGS("batch-norm-null-statistics", "batch-norm-stale-statistics", "batch-norm-biased-running")},
    {0},
};
