#include "reference/normalize.h"
#include "reference/running_statistics.h"

static int64_t channel_count(const oj_problem *p) {
    return oj_batch_norm_of(p).channels;
}

static oj_population channel_of(const oj_batch_norm *norm, int64_t channel) {
    return (oj_population){.start = channel * norm->inner,
                           .runs = norm->count > 0 ? norm->outer : 0,
                           .length = norm->inner,
                           .stride = norm->channels * norm->inner,
                           .parameter = channel};
}

static oj_statistics statistics_of(const oj_ref *ref, const oj_batch_norm *norm,
                                   const oj_population *channel) {
    if (norm->training) return oj_measure(ref, channel, true, norm->eps, (oj_common_shares){1, 1});
    const oj_rounding how = oj_rounding_of_statistics(ref);
    return oj_fixed_statistics(&how, oj_get(ref->how, &ref->in[OJ_RUNNING_MEAN], channel->parameter),
                               oj_get(ref->how, &ref->in[OJ_RUNNING_VAR], channel->parameter), norm->eps);
}

static void put_running_statistics(oj_ref *ref, const oj_batch_norm *norm, int64_t c,
                                   const oj_statistics *s) {
    for (int k = 0; k < 2; k++) {
        const oj_sides sides =
            oj_running_statistic(ref->how, norm, OJ_NEW_RUNNING_MEAN + k, ref->p->in[OJ_RUNNING_MEAN].dtype,
                                 oj_get(ref->how, &ref->in[OJ_RUNNING_MEAN + k], c), s);
        oj_put_sides(ref, OJ_NEW_RUNNING_MEAN + k, c, &sides);
    }
}

static void forward(oj_ref *ref, int64_t begin, int64_t end) {
    oj_batch_norm norm = oj_batch_norm_of(ref->p);
    for (int64_t c = begin; c < end; c++) {
        oj_population channel = channel_of(&norm, c);
        oj_statistics statistics = statistics_of(ref, &norm, &channel);
        oj_put_normalized(ref, &channel, &statistics);
        if (ref->p->out[OJ_NEW_RUNNING_MEAN].present) put_running_statistics(ref, &norm, c, &statistics);
    }
}

static void backward(oj_ref *ref, int64_t begin, int64_t end) {
    oj_batch_norm norm = oj_batch_norm_of(ref->p);
    for (int64_t c = begin; c < end; c++) {
        oj_population channel = channel_of(&norm, c);
        oj_statistics statistics = statistics_of(ref, &norm, &channel);
        oj_projection projection = {0};
        if (norm.count > 0 && ref->wanted != OJ_BIT(OJ_GRAD(OJ_NORM_X)))
            oj_project(ref, &channel, &statistics, &projection);
        oj_put_parameter_gradients(ref, c, &projection);
        if (oj_wants(ref, OJ_GRAD(OJ_NORM_X))) oj_put_input_gradient(ref, &channel, &statistics);
    }
}

const oj_reference oj_references_batch_norm[] = {
    {"batch_norm",
     {{OJ_FORWARD_RESULTS, channel_count, forward}, {OJ_BACKWARD_RESULTS, channel_count, backward}}},
    {0},
};
