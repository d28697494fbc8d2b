#include "ops/batch_norm.h"
#include "reference/normalize.h"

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
    return oj_fixed_statistics(ref, oj_get(ref->how, &ref->in[OJ_RUNNING_MEAN], channel->parameter),
                               oj_get(ref->how, &ref->in[OJ_RUNNING_VAR], channel->parameter), norm->eps);
}

/* Where the running statistics are of a half type, the factors and the product are stages. */
static oj_ball product(const oj_rounding *how, const oj_problem *p, oj_ball a, oj_ball b) {
    return oj_is_half(p->in[OJ_RUNNING_MEAN].dtype)
               ? oj_stage(how, oj_mul(how, oj_stage(how, a), oj_stage(how, b)))
               : oj_mul(how, a, b);
}

/* The extra radius covers the form old + momentum (batch - old). */
static oj_ball blended(const oj_rounding *how, const oj_problem *p, oj_ball old, oj_ball batch,
                       double momentum) {
    oj_ball share = oj_const(how, momentum);
    oj_ball blend =
        oj_add(how, product(how, p, oj_sub(how, oj_exact(1), share), old), product(how, p, share, batch));
    return oj_widen(blend, 2 * how->u * fabs(momentum) * (fabs(old.v) + fabs(batch.v)));
}

static void put_running_statistics(oj_ref *ref, const oj_batch_norm *norm, int64_t c,
                                   const oj_statistics *s) {
    const oj_rounding *how = ref->how;
    oj_ball mean = oj_get(how, &ref->in[OJ_RUNNING_MEAN], c),
            variance = oj_get(how, &ref->in[OJ_RUNNING_VAR], c);
    if (norm->count > 0) {
        oj_ball correction =
            oj_div(how, oj_const(how, (double)norm->count), oj_const(how, (double)norm->count - 1));
        mean = blended(how, ref->p, mean, s->mean, norm->momentum);
        variance = blended(how, ref->p, variance, oj_mul(how, s->variance, correction), norm->momentum);
    }
    /* A running update of the mean turns an infinity into NaN at the next element. */
    oj_put_any(ref, OJ_NEW_RUNNING_MEAN, c, (oj_ball[]){mean, oj_exact(NAN)}, isinf(mean.v) ? 2 : 1);
    oj_put(ref, OJ_NEW_RUNNING_VAR, c, variance);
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
        if (norm.count > 0) oj_project(ref, &channel, &statistics, &projection);
        oj_put_parameter_gradients(ref, c, &projection);
        if (oj_wants(ref, OJ_GRAD(OJ_NORM_X))) oj_put_input_gradient(ref, &channel, &statistics);
    }
}

const oj_reference oj_references_batch_norm[] = {
    {"batch_norm",
     {{OJ_FORWARD_RESULTS, channel_count, forward}, {OJ_BACKWARD_RESULTS, channel_count, backward}}},
    {0},
};
