#include "judge/tally.h"

#include "base/parallel.h"

#include <stdlib.h>

typedef struct result_tally {
    oj_gauge gauge;
    oj_moments moments;
    oj_cuts cuts;
    oj_gpu_tally gpu; /* once a tile has come from there */
} result_tally;

typedef struct tally {
    bool is_typical;
    int result_count, values;
    result_tally *results;
    oj_arena *arena;
    oj_judgement *threads[OJ_MAX_THREADS]; /* by result, made when a thread first needs them */
} tally;

static oj_judgement *judgement_of(tally *t, int thread, int result) {
    if (!t->threads[thread])
        t->threads[thread] = oj_lengthen(NULL, 0, (size_t)t->result_count, sizeof(oj_judgement));
    return &t->threads[thread][result];
}

static void judge_tile(void *context, int thread, int result, const oj_tile *tile) {
    tally *t = context;
    result_tally *r = &t->results[result];
    oj_judgement *j = judgement_of(t, thread, result);
    oj_weigh_tile(j, &r->gauge, tile);
    if (t->is_typical) oj_moments_add(&r->moments, tile, r->gauge.more);
    if (t->is_typical && r->gauge.more == 0) oj_cuts_add(&r->cuts, &r->gauge.got, tile);
}

static void judge_jump(void *context, int thread, int result, int64_t i, const oj_jump *jump) {
    tally *t = context;
    oj_weigh_jump(judgement_of(t, thread, result), &t->results[result].gauge, i, jump);
}

static void expect_on_host(void *context, int result, const oj_balls *upstream) {
    (void)upstream;
    tally *t = context;
    result_tally *r = &t->results[result];
    oj_array *got = &r->gauge.got;
    if (got->on_gpu)
        *got = (oj_array){got->desc, oj_copy_on(false, t->arena, got->data, oj_bytes(&got->desc))};
    if (t->is_typical && oj_has_moments(&got->desc))
        r->moments.rows = OJ_NEW(t->arena, oj_row_moments, r->moments.row_count);
}

static void judge_gpu_tile(void *context, int result, const oj_gpu_tile *tile) {
    tally *t = context;
    result_tally *r = &t->results[result];
    if (!r->gpu.parts) {
        const oj_desc *desc = &r->gauge.got.desc;
        r->gpu = (oj_gpu_tally){r->gauge, oj_zeros_on(true, t->arena, OJ_GPU_PARTS * sizeof(oj_judgement)),
                                r->moments.row_length};
        if (t->is_typical && oj_has_moments(desc))
            r->gpu.rows = oj_zeros_on(true, t->arena, (size_t)r->moments.row_count * sizeof(oj_row_moments));
        if (t->is_typical && r->gauge.more == 0 && oj_is_half(desc->dtype))
            r->gpu.cuts = oj_zeros_on(true, t->arena, sizeof(oj_cuts));
    }
    OJ_ENGINE(oj_engine_tally)(&r->gpu, tile);
}

static void add_from_gpu(result_tally *r, oj_arena *arena, oj_judgement *sum) {
    const oj_judgement *parts = oj_copy_on(false, arena, r->gpu.parts, OJ_GPU_PARTS * sizeof *parts);
    for (int part = 0; part < OJ_GPU_PARTS; part++) oj_add_judgement(sum, &parts[part]);
    r->moments.rows = r->gpu.rows;
    r->moments.on_gpu = true;
    if (r->gpu.cuts) OJ_ENGINE(oj_engine_download)(&r->cuts, r->gpu.cuts, sizeof r->cuts);
}

static void conclude(tally *t, int result, oj_judgement *j) {
    result_tally *r = &t->results[result];
    *j = (oj_judgement){.coherence = j->coherence, .excess = j->excess, .cut = j->cut};
    for (int thread = 0; thread < OJ_MAX_THREADS; thread++)
        if (t->threads[thread]) oj_add_judgement(j, &t->threads[thread][result]);
    if (r->gpu.parts) add_from_gpu(r, t->arena, j);
    if (!t->is_typical) return;
    j->excess = oj_test_moments(&r->moments, t->values, &j->coherence);
    j->cut = oj_is_cut_off(&r->cuts) ? r->cuts.cut : 0;
}

bool oj_judge_elements(oj_oracle *oracle, const oj_answers *answers, oj_strictness strictness,
                       oj_judgement *judgements, oj_error *error) {
    oj_arena arena = {0};
    const int count = oj_result_count(oracle->p->op);
    tally t = {strictness == OJ_TYPICAL, count, oracle->values, OJ_NEW(&arena, result_tally, count), &arena};
    OJ_FOR_EACH(result, &answers->results) {
        result_tally *r = &t.results[result];
        r->gauge = (oj_gauge){answers->got[result], answers->resolution ? answers->resolution[result] : 0,
                              strictness == OJ_WORST_CASE ? INFINITY
                              : t.is_typical              ? oj_tail_of(answers->arithmetic)
                                                          : judgements[result].coherence};
        r->moments = oj_moments_of(&r->gauge.got);
        if (!oracle->on_gpu) expect_on_host(&t, result, NULL);
    }
    oj_sink sink = {judge_tile, judge_jump, &t, .gpu_tile = judge_gpu_tile, .before_host = expect_on_host};
    bool ok = oj_oracle_visit(oracle, answers, strictness == OJ_WORST_CASE, &sink, error);
    OJ_FOR_EACH(result, &answers->results) conclude(&t, result, &judgements[result]);
    for (int thread = 0; thread < OJ_MAX_THREADS; thread++) free(t.threads[thread]);
    oj_arena_free(&arena);
    return ok;
}
