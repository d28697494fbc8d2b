#include "reference/normalize.h"

#include "base/parallel.h"
#include "reference/deviation.h"

static oj_population row_of(const oj_norm *norm, int64_t row) {
    return (oj_population){.start = row * norm->length,
                           .runs = norm->channels,
                           .length = norm->inner,
                           .stride = norm->inner,
                           .parameter = row % norm->groups * norm->channels,
                           .parameter_step = 1};
}

static int64_t row_count(const oj_problem *p) {
    return oj_norm_of(p).rows;
}

static oj_statistics measure(const oj_ref *ref, int64_t row, oj_common_shares common) {
    oj_norm norm = oj_norm_of(ref->p);
    oj_population population = row_of(&norm, row);
    return oj_measure(ref, &population, norm.centered, norm.eps, common);
}

static double mean_of(const oj_ref *ref, int64_t row) {
    return measure(ref, row, (oj_common_shares){0}).mean.v;
}

static double rstd_of(const oj_ref *ref, int64_t row) {
    return measure(ref, row, (oj_common_shares){0}).rstd.v;
}

static const void *prepare_shares(oj_ref *ref) {
    oj_common_shares *common = OJ_NEW(ref->scratch, oj_common_shares, 1);
    if (oj_norm_of(ref->p).centered) common->mean = oj_common_share(ref, row_count(ref->p), mean_of);
    common->rstd = oj_common_share(ref, row_count(ref->p), rstd_of);
    return common;
}

static void put_rows(oj_ref *ref, int64_t begin, int64_t end) {
    oj_norm norm = oj_norm_of(ref->p);
    for (int64_t row = begin; row < end; row++) {
        oj_population population = row_of(&norm, row);
        oj_statistics statistics =
            oj_measure(ref, &population, norm.centered, norm.eps, *(const oj_common_shares *)ref->shared);
        if (oj_wants(ref, 0))
            oj_put_normalized(ref, &population, &statistics);
        else
            oj_put_input_gradient(ref, &population, &statistics);
    }
}

typedef struct survey {
    const oj_ref *ref;
    const oj_common_shares *common;
    oj_statistics *rows;
} survey;

static void measure_rows(void *context, int thread, int64_t begin, int64_t end) {
    (void)thread;
    const survey *s = context;
    for (int64_t row = begin; row < end; row++) s->rows[row] = measure(s->ref, row, *s->common);
}

/* A parameter's gradient has terms from the rows of every batch item. */
static const void *prepare_statistics(oj_ref *ref) {
    survey s = {ref, prepare_shares(ref), OJ_NEW(ref->scratch, oj_statistics, row_count(ref->p))};
    oj_parallel_for(row_count(ref->p), oj_flops(ref->p), measure_rows, &s);
    return s.rows;
}

static int64_t parameter_count(const oj_problem *p) {
    oj_norm norm = oj_norm_of(p);
    return norm.groups * norm.channels;
}

static void project_item(const oj_ref *ref, const oj_norm *norm, int64_t item, int64_t begin, int64_t end,
                         oj_projection *to) {
    const oj_rounding *how = ref->how;
    const oj_statistics *rows = (const oj_statistics *)ref->shared + item * norm->groups;
    const int64_t first = item * norm->groups * norm->channels;
    if (norm->groups == 1 && norm->inner == 1 && !oj_stores_items(ref)) {
        oj_project_each(ref, first + begin, end - begin, rows, to);
        return;
    }
    for (int64_t parameter = begin; parameter < end; parameter++, to++) {
        const oj_population plane = {(first + parameter) * norm->inner, 1, norm->inner};
        oj_projection own = {0};
        oj_project(ref, &plane, &rows[parameter / norm->channels], oj_stores_items(ref) ? &own : to);
        if (!oj_stores_items(ref)) continue;
        oj_sum_add(how, &to->plain, oj_stage(how, oj_sum_total(how, &own.plain)));
        oj_sum_add(how, &to->along, oj_stage(how, oj_total_along(how, &own)));
    }
}

static void put_parameter_gradients(oj_ref *ref, int64_t begin, int64_t end) {
    const oj_norm norm = oj_norm_of(ref->p);
    oj_projection *projections = OJ_NEW(ref->scratch, oj_projection, end - begin);
    for (int64_t item = 0; item < norm.outer && norm.inner > 0; item++)
        project_item(ref, &norm, item, begin, end, projections);
    for (int64_t parameter = begin; parameter < end; parameter++)
        oj_put_parameter_gradients(ref, parameter, &projections[parameter - begin]);
}

#define PARAMETERS (OJ_BIT(OJ_GRAD(OJ_NORM_WEIGHT)) | OJ_BIT(OJ_GRAD(OJ_NORM_BIAS)))
#define PASSES                                                                    \
    .passes = {{OJ_FORWARD_RESULTS, row_count, put_rows, prepare_shares},         \
               {OJ_BIT(OJ_GRAD(OJ_NORM_X)), row_count, put_rows, prepare_shares}, \
               {PARAMETERS, parameter_count, put_parameter_gradients, prepare_statistics}}

const oj_reference oj_references_norm[] = {
    {"layer_norm", PASSES}, {"rms_norm", PASSES}, {"group_norm", PASSES}, {"instance_norm", PASSES}, {0},
};
