/* The backend `planted_defined`: fused losses and optimizer steps, forward and in f32. It is written as a
 * user's would be, against the public header, and gets each definition as one call. */
#include "planted/planted.h"

#include <math.h>

static double number(const oj_call *call, const char *name) {
    const oj_attr *attr = oj_call_attr(call, name);
    return !attr ? 0 : attr->kind == OJ_ATTR_FLOAT ? attr->floats[0] : (double)attr->ints[0];
}

static float *data(const oj_call *call, int input) {
    return input < call->input_count && call->inputs[input] ? call->inputs[input]->data : NULL;
}

/* What an input has at position i of `full`, to which it broadcasts; 1 if it is absent. */
static double at(const oj_call *call, int input, const DLTensor *full, int64_t i) {
    const DLTensor *t = call->inputs[input];
    int64_t offset = 0;
    for (int back = 1; t && back <= t->ndim; i /= full->shape[full->ndim - back++])
        offset += i % t->shape[t->ndim - back] * t->strides[t->ndim - back];
    return t ? data(call, input)[offset] : 1;
}

/* ---- Losses ---- */

enum { X, TARGET, WEIGHT, POS_WEIGHT };

/* Returns term i, and sets what it adds to the divisor of the mean. */
typedef double (*term_fn)(const oj_call *call, int64_t i, double *share);

static double squared(const oj_call *call, int64_t i, double *share) {
    float x = data(call, X)[i], target = data(call, TARGET)[i];
    *share = 1;
    if (oj_planted(call, "mse-multiplied-out")) return x * x - 2 * x * target + target * target;
    return pow((double)x - target, 2);
}

static double huber(const oj_call *call, int64_t i, double *share) {
    double d = fabs((double)data(call, X)[i] - data(call, TARGET)[i]), delta = number(call, "delta");
    *share = 1;
    return (d < delta ? d * d / 2 : delta * (d - delta / 2)) /
           (oj_planted(call, "huber-as-smooth-l1") ? delta : 1);
}

static double of_probability(const oj_call *call, int64_t i, double *share) {
    double x = data(call, X)[i], target = data(call, TARGET)[i];
    double least = oj_planted(call, "bce-no-clamp") ? -INFINITY : -100;
    *share = 1;
    return -at(call, WEIGHT, call->inputs[X], i) *
           (target * fmax(log(x), least) + (1 - target) * fmax(log1p(-x), least));
}

static double softplus(const oj_call *call, double x) {
    return oj_planted(call, "logit-loss-overflows") ? log1p(exp(x)) : fmax(x, 0) + log1p(exp(-fabs(x)));
}

static double of_logit(const oj_call *call, int64_t i, double *share) {
    double x = data(call, X)[i], target = data(call, TARGET)[i],
           weight = at(call, WEIGHT, call->inputs[X], i);
    *share = oj_planted(call, "logit-loss-mean-by-weights") ? weight : 1;
    return weight * (at(call, POS_WEIGHT, call->inputs[X], i) * target * softplus(call, -x) +
                     (1 - target) * softplus(call, x));
}

static double divergence(const oj_call *call, int64_t i, double *share) {
    double x = data(call, X)[i], target = data(call, TARGET)[i];
    const DLTensor *all = call->inputs[X];
    bool by_rows = strcmp(oj_call_attr(call, "reduction")->text, "batchmean") == 0;
    *share = by_rows && !oj_planted(call, "kl-batchmean-as-mean")
                 ? (double)all->shape[0] / (double)oj_tensor_count(all)
                 : 1;
    if (number(call, "log_target") != 0) return exp(target) * (target - x);
    return target == 0 && !oj_planted(call, "kl-zero-target") ? -target * x : target * (log(target) - x);
}

static double of_class(const oj_call *call, int64_t i, double *share) {
    const DLTensor *targets = call->inputs[TARGET];
    int64_t target = ((const int64_t *)targets->data)[i],
            inner = oj_tensor_count(targets) / targets->shape[0];
    *share = 0;
    if ((double)target == number(call, "ignore_index")) return 0;
    double weight = data(call, WEIGHT) ? data(call, WEIGHT)[target] : 1;
    *share = oj_planted(call, "nll-mean-unweighted") ? 1 : weight;
    return -weight * data(call, X)[(i / inner * call->inputs[X]->shape[1] + target) * inner + i % inner];
}

static void loss(const oj_call *call, term_fn term) {
    const char *reduction = oj_call_attr(call, "reduction")->text;
    bool each = strcmp(reduction, "none") == 0;
    float *y = call->outputs[0]->data;
    double total = 0, divisor = 0;
    for (int64_t i = 0, count = oj_tensor_count(call->inputs[TARGET]); i < count; i++) {
        double share, value = term(call, i, &share);
        if (each) y[i] = value;
        total += value;
        divisor += share;
    }
    if (!each) *y = strcmp(reduction, "sum") == 0 ? total : total / divisor;
}

/* ---- Optimizers ---- */

enum { PARAM, GRADIENT, AVERAGE, SQUARES, MOST_SQUARES };

static double slope_at(const oj_call *call, int64_t i, double decay) {
    return (number(call, "maximize") != 0 ? -1.0 : 1.0) * data(call, GRADIENT)[i] +
           decay * data(call, PARAM)[i];
}

static void sgd(const oj_call *call) {
    float *param = data(call, PARAM), *buffer = data(call, AVERAGE);
    double momentum = number(call, "momentum"), share = 1 - number(call, "dampening");
    for (int64_t i = 0, count = oj_tensor_count(call->inputs[PARAM]); i < count; i++) {
        double g = slope_at(call, i, number(call, "weight_decay")), direction = g;
        if (buffer) {
            double old = buffer[i], first = oj_planted(call, "sgd-dampens-first-step") ? share * g : g;
            buffer[i] = direction = number(call, "first_step") != 0 ? first : momentum * old + share * g;
            if (number(call, "nesterov") != 0)
                direction = g + momentum * (oj_planted(call, "sgd-nesterov-old-buffer") ? old : direction);
        }
        param[i] -= number(call, "lr") * direction;
    }
}

static void adam(const oj_call *call) {
    float *param = data(call, PARAM), *average = data(call, AVERAGE), *squares = data(call, SQUARES),
          *most = data(call, MOST_SQUARES);
    double lr = number(call, "lr"), beta1 = number(call, "beta1"), beta2 = number(call, "beta2"),
           eps = number(call, "eps"), decay = number(call, "weight_decay"), step = number(call, "step");
    bool decoupled = strcmp(call->op, "adamw_step") == 0 || number(call, "decoupled_weight_decay") != 0;
    double root2 = sqrt(1 - pow(beta2, step)), kept = decoupled ? 1 - lr * decay : 1;
    if (oj_planted(call, "adam-eps-before-correction")) eps /= root2;
    for (int64_t i = 0, count = oj_tensor_count(call->inputs[PARAM]); i < count; i++) {
        double g = slope_at(call, i, decoupled ? 0 : decay), m = beta1 * average[i] + (1 - beta1) * g,
               v = beta2 * squares[i] + (1 - beta2) * g * g;
        average[i] = m;
        squares[i] = v;
        if (most) v = fmax(v, most[i]);
        if (most && !oj_planted(call, "adam-maximum-not-stored")) most[i] = v;
        double change = lr / (1 - pow(beta1, step)) * m / (sqrt(v) / root2 + eps);
        param[i] =
            oj_planted(call, "adamw-decays-last") ? (param[i] - change) * kept : param[i] * kept - change;
    }
}

/* ---- The table ---- */

static void addmm(const oj_call *call) {
    const DLTensor *y = call->outputs[0];
    int64_t width = y->shape[1], depth = call->inputs[1]->shape[1];
    double beta = number(call, "beta");
    bool reads_x = beta != 0 || oj_planted(call, "addmm-beta-0-reads");
    for (int64_t i = 0, count = oj_tensor_count(y); i < count; i++) {
        double sum = 0;
        for (int64_t k = 0; k < depth; k++)
            sum += (double)data(call, 1)[i / width * depth + k] * data(call, 2)[k * width + i % width];
        ((float *)y->data)[i] = number(call, "alpha") * sum + (reads_x ? beta * at(call, X, y, i) : 0);
    }
}

static const struct kernel {
    const char *op, *variants[4];
    term_fn term;
    void (*run)(const oj_call *call);
} kernels[] = {
    {"mse_loss", {OJ_CONTROL, "mse-multiplied-out"}, squared},
    {"huber_loss", {OJ_CONTROL, "huber-as-smooth-l1"}, huber},
    {"binary_cross_entropy", {OJ_CONTROL, "bce-no-clamp"}, of_probability},
    {"binary_cross_entropy_with_logits",
     {OJ_CONTROL, "logit-loss-overflows", "logit-loss-mean-by-weights"},
     of_logit},
    {"kl_div", {OJ_CONTROL, "kl-zero-target", "kl-batchmean-as-mean"}, divergence},
    {"nll_loss", {OJ_CONTROL, "nll-mean-unweighted"}, of_class},
    {"sgd_step", {OJ_CONTROL, "sgd-dampens-first-step", "sgd-nesterov-old-buffer"}, .run = sgd},
    {"adam_step", {OJ_CONTROL, "adam-eps-before-correction", "adam-maximum-not-stored"}, .run = adam},
    {"adamw_step", {OJ_CONTROL, "adamw-decays-last"}, .run = adam},
    {"addmm", {OJ_CONTROL, "addmm-beta-0-reads"}, .run = addmm},
};

enum { KERNEL_COUNT = sizeof kernels / sizeof *kernels };

/* Only the listed operators arrive. */
static const struct kernel *kernel_of(const char *op) {
    const struct kernel *kernel = kernels;
    while (strcmp(kernel->op, op) != 0) kernel++;
    return kernel;
}

static const char *const *variants(const char *op) {
    return kernel_of(op)->variants;
}

static oj_status supports(const oj_call *call, oj_support *support) {
    (void)support;
    for (int i = 0; i < call->input_count; i++)
        if (call->inputs[i] && oj_tensor_dtype(call->inputs[i]) == OJ_I32)
            return oj_refuse(call, OJ_DECLINED, "does not take i32");
    return OJ_OK;
}

static oj_status forward(const oj_call *call) {
    const struct kernel *kernel = kernel_of(call->op);
    if (kernel->term)
        loss(call, kernel->term);
    else
        kernel->run(call);
    return OJ_OK;
}

const oj_backend *opjudge_backend(void) {
    static const char *ops[KERNEL_COUNT + 1];
    static const oj_backend backend = {.size = sizeof backend,
                                       .abi_version = OJ_ABI_VERSION,
                                       .name = "planted_defined",
                                       .ops = ops,
                                       .dtypes = 1U << OJ_F32,
                                       .flags = OJ_CONTIGUOUS_ONLY,
                                       .forward = forward,
                                       .supports = supports,
                                       .variants = variants};
    for (int i = 0; i < KERNEL_COUNT; i++) ops[i] = kernels[i].op;
    return &backend;
}
