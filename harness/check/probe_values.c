/* The inputs of the values probe. A user's are often all positive, or all 1, which hides a lost sign or
 * a weight that is never read. */
#include "base/random.h"
#include "harness/check/probes.h"
#include "judge/results.h"

#include <stdatomic.h>

/* Each costs a run of the reference. */
enum { MOST_FREED = 8 };

/* For a tensor of zeros, such as a new bias, which has no scale of its own. */
static const double SCALE_OF_ZEROS = 0.1;

typedef struct range {
    double low, high, scale;
    bool is_redrawn, is_signed;
} range;

/* A mask stays: it has an infinity, or just two values of which one is 0. */
static range range_of(const oj_array *array) {
    range r = {INFINITY, -INFINITY};
    int64_t count = array->data && oj_is_floating(array->desc.dtype) ? oj_count(&array->desc) : 0,
            at_ends = 0;
    for (int64_t i = 0; i < count; i++) {
        double value = oj_at(array, i);
        if (!isfinite(value)) return r;
        r.low = value < r.low ? value : r.low;
        r.high = value > r.high ? value : r.high;
    }
    double largest = fmax(-r.low, r.high), squares = 0;
    for (int64_t i = 0; i < count && largest > 0; i++) {
        double value = oj_at(array, i);
        squares += (value / largest) * (value / largest);
        at_ends += value == r.low || value == r.high;
    }
    r.scale = largest > 0 ? largest * sqrt(squares / (double)count) : SCALE_OF_ZEROS;
    r.is_redrawn = count > 0 && !(count > 2 && at_ends == count && (r.low == 0) != (r.high == 0));
    return r;
}

/* With both signs at the same root mean square, or else within the values that it had. */
static oj_fill fill_for(const range *r, oj_dtype dtype) {
    double reach = fmin(sqrt(3) * r->scale, oj_dtypes[dtype].highest);
    if (r->is_signed) return (oj_fill){OJ_FILL_UNIFORM, -reach, reach};
    if (r->low < r->high) return (oj_fill){OJ_FILL_UNIFORM, r->low, r->high};
    double end = r->low == 0 ? r->scale : r->low;
    return (oj_fill){OJ_FILL_UNIFORM, fmin(end, end / 2), fmax(end, end / 2)};
}

static oj_oracle *draw(const oj_trial *first, const range *ranges, oj_arena *arena) {
    const oj_case_data *case_data = first->check->case_data;
    const oj_op *op = first->oracle->p->op;
    oj_oracle *oracle = OJ_NEW(arena, oj_oracle, 1);
    *oracle = oj_oracle_derive(arena, first->oracle);
    oracle->arena = arena;
    for (int i = 0; i < op->input_count; i++) {
        if (!ranges[i].is_redrawn) continue;
        oj_tensor_spec spec = {oj_format(arena, "values.%s", op->inputs[i].name), oracle->in[i].desc,
                               .fill = fill_for(&ranges[i], oracle->in[i].desc.dtype),
                               .layout = first->setup.layouts[oj_input_slot(i)]};
        oracle->in[i] = oj_tensor_values(arena, case_data->c, &spec, case_data->seed);
    }
    return oracle;
}

typedef struct census {
    const oj_problem *p;
    atomic_llong wild;
} census;

static void count_tile(void *context, int thread, int result, const oj_tile *tile) {
    (void)thread;
    census *c = context;
    oj_dtype dtype = oj_judged_desc(c->p, result)->dtype;
    int64_t wild = 0;
    for (int64_t k = 0; k < tile->count && oj_is_floating(dtype); k++) {
        oj_ball ball = oj_planes_at(&tile->planes, k);
        wild += !(fabs(ball.v) <= oj_dtypes[dtype].highest) || oj_is_unspecified(ball);
    }
    c->wild += wild;
}

static void pass_over_jump(void *context, int thread, int result, int64_t i, const oj_jump *jump) {
    (void)context;
    (void)thread;
    (void)result;
    (void)i;
    (void)jump;
}

/* The elements of the results that are not finite, or unspecified. All of them where the call is invalid. */
static int64_t count_wild(const oj_trial *first, oj_oracle *oracle) {
    oj_arena scratch = {0};
    oj_answers answers = {.got = OJ_NEW(&scratch, oj_array, oj_result_count(oracle->p->op)),
                          .results = oj_phase_results(oracle->p, OJ_FORWARD, NULL),
                          .arithmetic = first->support[OJ_FORWARD].arithmetic};
    census c = {oracle->p};
    oj_error ignored;
    bool ok = oj_oracle_visit(oracle, &answers, false, &(oj_sink){count_tile, pass_over_jump, &c}, &ignored);
    oj_arena_free(&scratch);
    return ok ? c.wild : INT64_MAX;
}

/* Null, with an empty arena, where the reference is wilder on them than on the case's own values. */
static oj_oracle *try_ranges(const oj_trial *first, const range *ranges, oj_arena *arena) {
    oj_arena_free(arena);
    oj_oracle *oracle = draw(first, ranges, arena);
    int64_t wild = count_wild(first, oracle);
    return wild == 0 || wild <= count_wild(first, first->oracle) ? oracle : NULL;
}

static bool has_one_sign(const range *r) {
    return r->is_redrawn && !(r->low < 0 && r->high > 0);
}

/* Finds which of the inputs that have one sign need it, as a variance or a logarithm's argument does. */
static oj_oracle *keep_signs(const oj_trial *first, range *ranges, int count, oj_arena *arena) {
    for (int i = 0; i < count; i++) ranges[i].is_signed = false;
    if (!try_ranges(first, ranges, arena)) return NULL;
    for (int i = 0, tried = 0; i < count && tried < MOST_FREED; i++) {
        if (!has_one_sign(&ranges[i])) continue;
        tried++;
        ranges[i].is_signed = true;
        ranges[i].is_signed = try_ranges(first, ranges, arena) != NULL;
    }
    return try_ranges(first, ranges, arena);
}

oj_oracle *oj_redrawn_values(const oj_trial *first, oj_arena *arena) {
    int count = first->oracle->p->op->input_count;
    oj_arena scratch = {0};
    range *ranges = OJ_NEW(&scratch, range, count);
    bool any = false;
    for (int i = 0; i < count; i++) {
        if (!oj_is_fixed(first->check->settings, i)) ranges[i] = range_of(&first->oracle->in[i]);
        ranges[i].is_signed = true;
        any |= ranges[i].is_redrawn;
    }
    oj_oracle *oracle = any ? try_ranges(first, ranges, arena) : NULL;
    if (any && !oracle) oracle = keep_signs(first, ranges, count, arena);
    if (any && !oracle)
        oj_check_skip(first->check, "values", "the reference does not stay finite on other values");
    oj_arena_free(&scratch);
    return oracle;
}
