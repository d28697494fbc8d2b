#include "ops/batch_norm.h"

#include "ops/draw.h"

static bool check_running_statistics(const oj_problem *p, bool training, oj_error *error) {
    bool has_mean = p->in[OJ_RUNNING_MEAN].present, has_var = p->in[OJ_RUNNING_VAR].present;
    const char *missing = has_mean ? "running_var" : "running_mean";
    if (has_mean != has_var)
        return oj_fail(error, "%s is missing, expected both running statistics or neither", missing);
    return training || has_mean ||
           oj_fail(error, "running_mean and running_var are missing: give them, or set training to true");
}

static bool shapes(oj_problem *p, oj_error *error) {
    if (!oj_expect_rank(p, OJ_NORM_X, 2, 5, error)) return false;
    oj_batch_norm norm = oj_batch_norm_of(p);
    for (int input = OJ_NORM_WEIGHT; input <= OJ_RUNNING_VAR; input++)
        if (!oj_expect_shape(p, input, 1, &norm.channels, "the channels of x", error)) return false;
    if (!check_running_statistics(p, norm.training, error) || !oj_expect_eps(p, OJ_BATCH_NORM_EPS, error))
        return false;
    if (!isfinite(norm.momentum))
        return oj_fail(error, "momentum is %g, expected a finite number", norm.momentum);
    if (norm.training && norm.count == 1)
        return oj_fail(error, "x has shape %s, expected more than one value for each channel in training",
                       oj_shape_text(&p->in[OJ_NORM_X]).text);
    p->out[0] = p->in[OJ_NORM_X];
    if (norm.training) {
        p->out[OJ_NEW_RUNNING_MEAN] = p->in[OJ_RUNNING_MEAN];
        p->out[OJ_NEW_RUNNING_VAR] = p->in[OJ_RUNNING_VAR];
    }
    return true;
}

static double flops(const oj_problem *p) {
    return (oj_flag(p, OJ_BATCH_NORM_TRAINING) ? 7 : 3) * (double)oj_count(&p->in[OJ_NORM_X]);
}

static void draw_call(oj_problem *p, oj_draw *draw) {
    static const double momenta[] = {0.1, 0.1, 0, 0.75, 1}, epsilons[] = {1e-5, 1e-5, 1e-12, 1e-3, 0.5};
    int64_t shape[OJ_MAX_RANK];
    int rank = (int)oj_draw_int(draw, 2, 5);
    oj_draw_sizes(draw, rank, shape);
    oj_draw_input(p, draw, OJ_NORM_X, rank, shape);
    for (int input = OJ_NORM_WEIGHT; input <= OJ_RUNNING_MEAN; input++)
        oj_draw_input(p, draw, input, 1, &shape[1]);
    p->in[OJ_RUNNING_VAR] = p->in[OJ_RUNNING_MEAN];
    oj_set_float(p, OJ_BATCH_NORM_MOMENTUM, oj_draw_among(draw, OJ_LENGTH(momenta), momenta));
    oj_set_float(p, OJ_BATCH_NORM_EPS, oj_draw_among(draw, OJ_LENGTH(epsilons), epsilons));
}

enum { PARAMETER = OJ_OPTIONAL | OJ_PARAMETER, STATISTIC = PARAMETER | OJ_KEPT | OJ_NO_GRAD };

const oj_op oj_ops_batch_norm[] = {
    {.name = "batch_norm",
     .summary = "Normalization of each channel over the batch",
     .doc = "y = (x - mean) / sqrt(variance + eps) * weight + bias for each channel. Inference takes the "
            "running "
            "statistics, which are constants to its backward. Training takes the batch's mean and biased "
            "variance, and needs more than one value for each channel; a NaN or an infinity then makes its "
            "channel NaN, and leaves grad.x there unspecified. An empty batch leaves the running statistics "
            "as they were. The inputs are never updated in place. " OJ_NORM_INFINITIES,
     OJ_INPUTS({"x", "[N, C] and up to three more axes", OJ_KEPT},
               {"weight", "[C]; default: ones", PARAMETER | OJ_KEPT, -2, 2},
               {"bias", "[C]; default: zeros", PARAMETER},
               {"running_mean", "[C]; needed in inference", STATISTIC},
               {"running_var", "[C]; given together with running_mean", STATISTIC, 0.5, 2}),
     OJ_OUTPUTS({"y", "the shape of x"},
                {"new_running_mean", "in training, with running statistics: "
                                     "(1 - momentum) running_mean + momentum mean"},
                {"new_running_var", "likewise, from the batch's unbiased variance"}),
     OJ_ATTRS({"training", "whether the statistics are the batch's own", OJ_ATTR_BOOL, "false"},
              {"momentum", "the batch's share of the new running statistics", OJ_ATTR_FLOAT, "0.1"},
              {"eps", "added to the variance", OJ_ATTR_FLOAT, "1e-5"}),
     .shapes = shapes,
     .flops = flops,
     .draw = draw_call},
    {0},
};
