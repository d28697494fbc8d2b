/* The inputs of the values probe. A user's are often all positive, or all 1, which hides a lost sign or
 * a weight that is never read. */
#include "base/random.h"
#include "harness/check/probes.h"
#include "harness/check/redraw.h"
#include "harness/check/wild.h"
#include "judge/place.h"
#include "judge/results.h"

#include <stdatomic.h>

/* Each costs a run of the reference. */
enum { MOST_FREED = 8 };

static oj_oracle *draw(const oj_trial *first, const oj_redraw *plans, oj_arena *arena) {
    const oj_case_data *case_data = first->check->case_data;
    const oj_op *op = first->oracle->p->op;
    uint64_t key = oj_random_key(oj_random(case_data->seed, case_data->c->seed), case_data->c->name);
    oj_oracle *oracle = OJ_NEW(arena, oj_oracle, 1);
    *oracle = oj_oracle_derive(arena, first->oracle);
    oracle->arena = arena;
    for (int i = 0; i < op->input_count; i++) {
        if (plans[i].kind == OJ_STAYS) continue;
        oracle->in[i] = oj_redrawn(arena, &oracle->in[i], &plans[i], oj_random_key(key, op->inputs[i].name));
        const oj_layout *layout = &first->setup.layouts[oj_input_slot(i)];
        if (oj_layout_overlaps(layout, &oracle->in[i].desc) &&
            oj_check_to_host(first->check, &oracle->in[i], 1, arena))
            oj_apply_overlap(&oracle->in[i], layout);
    }
    return oracle;
}

typedef struct census {
    const oj_problem *p;
    atomic_llong wild;
    int64_t *on_gpu; /* the rest of them */
} census;

static void count_tile(void *context, int thread, int result, const oj_tile *tile) {
    (void)thread;
    census *c = context;
    oj_dtype dtype = oj_judged_desc(c->p, result)->dtype;
    int64_t wild = 0;
    for (int64_t k = 0; k < tile->count; k++) wild += oj_is_wild(oj_planes_at(&tile->planes, k), dtype);
    c->wild += wild;
}

static void count_gpu_tile(void *context, int result, const oj_gpu_tile *tile) {
    const census *c = context;
    OJ_ENGINE(oj_engine_count_wild)(c->on_gpu, tile, oj_judged_desc(c->p, result)->dtype);
}

static void expect_nothing(void *context, int result, const oj_balls *upstream) {
    (void)context;
    (void)result;
    (void)upstream;
}

static void pass_over_jump(void *context, int thread, int result, int64_t i, const oj_jump *jump) {
    (void)context;
    (void)thread;
    (void)result;
    (void)i;
    (void)jump;
}

static bool take_census(void *context, oj_oracle *oracle, const oj_answers *answers, oj_error *error) {
    census *c = context;
    oj_arena scratch = {0};
    int64_t more = 0;
    c->wild = 0;
    c->on_gpu = oracle->on_gpu ? oj_zeros_on(true, &scratch, sizeof more) : NULL;
    const oj_sink sink = {count_tile, pass_over_jump, c, .gpu_tile = count_gpu_tile,
                          .before_host = expect_nothing};
    bool ok = oj_oracle_visit(oracle, answers, false, &sink, error);
    if (c->on_gpu) OJ_ENGINE(oj_engine_download)(&more, c->on_gpu, sizeof more);
    c->wild += more;
    oj_arena_free(&scratch);
    return ok;
}

/* The elements of the results that are not finite, or unspecified. All of them where the call is invalid. */
static int64_t count_wild(const oj_trial *first, oj_oracle *oracle) {
    oj_arena scratch = {0};
    oj_answers answers = {.got = OJ_NEW(&scratch, oj_array, oj_result_count(oracle->p->op)),
                          .results = oj_phase_results(oracle->p, OJ_FORWARD, NULL),
                          .arithmetic = first->support[OJ_FORWARD].arithmetic};
    census c = {oracle->p};
    oj_error ignored;
    bool ok = oj_in_best_place(oracle, &answers, take_census, &c, &ignored);
    oj_arena_free(&scratch);
    return ok ? c.wild : INT64_MAX;
}

/* Null, with an empty arena, where the reference is wilder on them than on the case's own values. */
static oj_oracle *try_plans(const oj_trial *first, const oj_redraw *plans, oj_arena *arena) {
    oj_arena_free(arena);
    oj_oracle *oracle = draw(first, plans, arena);
    int64_t wild = count_wild(first, oracle);
    return wild == 0 || wild <= count_wild(first, first->oracle) ? oracle : NULL;
}

/* Finds which of the inputs that have one sign need it, as a variance or a logarithm's argument does. */
static oj_oracle *keep_signs(const oj_trial *first, oj_redraw *plans, int count, oj_arena *arena) {
    for (int i = 0; i < count; i++) plans[i].is_signed = false;
    if (!try_plans(first, plans, arena)) return NULL;
    for (int i = 0, tried = 0; i < count && tried < MOST_FREED; i++) {
        if (!oj_redraw_adds_sign(&plans[i])) continue;
        tried++;
        plans[i].is_signed = true;
        plans[i].is_signed = try_plans(first, plans, arena) != NULL;
    }
    return try_plans(first, plans, arena);
}

oj_oracle *oj_redrawn_values(const oj_trial *first, oj_arena *arena) {
    int count = first->oracle->p->op->input_count;
    oj_arena scratch = {0};
    oj_redraw *plans = OJ_NEW(&scratch, oj_redraw, count);
    bool any = false;
    for (int i = 0; i < count; i++) {
        if (!oj_is_fixed(first->check->settings, i)) plans[i] = oj_plan_redraw(&first->oracle->in[i]);
        plans[i].is_signed = true;
        any |= plans[i].kind != OJ_STAYS;
    }
    oj_oracle *oracle = any ? try_plans(first, plans, arena) : NULL;
    if (any && !oracle) oracle = keep_signs(first, plans, count, arena);
    if (any && !oracle)
        oj_check_skip(first->check, "values", "the reference does not stay finite on other values");
    oj_arena_free(&scratch);
    return oracle;
}
