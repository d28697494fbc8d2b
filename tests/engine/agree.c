/* Holds the engine that OPJUDGE_ENGINE names to the scalar reference: its balls, and its judgements.
 *
 *     agree [-v] [-n CALLS] [-s SEED] [-e ELEMENTS] [-k EVERY] (OPERATOR | known | CASES)...
 *
 * An operator gets calls from the fuzzer. `known` gives every so many of the primitives that the CUDA engine
 * has, and cases every so many of their combinations; the seed says which. No call has more than about so
 * many elements. Each operator's line says how many calls the engine had a part in. */
#include "base/random.h"
#include "harness/case/shipped.h"
#include "harness/check/check.h"
#include "harness/plan/plan.h"
#include "harness/search/generate.h"
#include "judge/element.h"
#include "judge/place.h"

#include <stdlib.h>
#include <unistd.h>

/* An engine may estimate a sum's partial values and its serial error. A drift that all terms share, as they
 * do in a coarse accumulator, is the least certain. So is the serial error where the worst case holds no
 * typical radius in. */
static const double MOST_RATIO = 1.5, MOST_RATIO_WITH_DRIFT = 2.5;

/* Beyond it, a share measures little but the roundings of the reference itself. */
static const double HUGE_SHARE = 0x1p32;

/* cuBLAS shows no partial sums, and their estimates are means. Among so many sums one strays, by this much
 * more. */
static const int64_t STRAY_AMONG = 10000;
static const double STRAY_RATIO = 1.4;

static const unsigned ARITHMETICS[] = {0,
                                       OJ_ROUNDS_STAGES,
                                       OJ_TF32 | OJ_TRUNCATES | OJ_APPROXIMATE_FUNCTIONS,
                                       OJ_ROUNDS_STAGES | OJ_TRUNCATES,
                                       OJ_TF32 | OJ_TRANSFORM | OJ_ABSOLUTE_ACTIVATIONS,
                                       OJ_ROUNDS_STAGES | OJ_HALF_ACCUMULATOR,
                                       OJ_ROUNDS_STAGES | OJ_HALF_PARTIAL_SUMS};

static struct {
    bool verbose;
    int64_t calls, elements, every;
    uint64_t seed;
} options = {false, 50, 4096, 1, 0};

static struct {
    int64_t calls, by_engine, failed;
    double ratio;
} totals;

/* A jump stands as the hull of its sides. */
typedef struct side {
    oj_planes *balls; /* by result */
    bool **at_jump;
    bool worst;
    oj_judgement *judgements;
} side;

static void keep_tile(void *context, int thread, int result, const oj_tile *tile) {
    (void)thread;
    const side *s = context;
    for (int64_t k = 0; k < tile->count; k++)
        if (!oj_is_jump_mark(oj_planes_at(&tile->planes, k)))
            oj_planes_set(&s->balls[result], tile->first + k * tile->step, oj_planes_at(&tile->planes, k));
}

static void keep_jump(void *context, int thread, int result, int64_t i, const oj_jump *jump) {
    (void)thread;
    const side *s = context;
    oj_ball hull = jump->sides[0];
    for (int k = 1; k < jump->count; k++) hull = oj_hull(hull, jump->sides[k]);
    oj_planes_set(&s->balls[result], i, hull);
    s->at_jump[result][i] = true;
}

static bool visit(void *context, oj_oracle *oracle, const oj_answers *answers, oj_error *error) {
    return oj_oracle_visit(oracle, answers, ((side *)context)->worst,
                           &(oj_sink){keep_tile, keep_jump, context}, error);
}

static side new_side(oj_arena *arena, const oj_oracle *oracle, const oj_answers *answers, bool worst) {
    int count = oj_result_count(oracle->p->op);
    side s = {OJ_NEW(arena, oj_planes, count), OJ_NEW(arena, bool *, count), worst,
              OJ_NEW(arena, oj_judgement, count)};
    OJ_FOR_EACH(result, &answers->results) {
        s.balls[result] = oj_planes_new(arena, oj_count(oj_judged_desc(oracle->p, result)));
        s.at_jump[result] = OJ_NEW(arena, bool, oj_count(oj_judged_desc(oracle->p, result)));
    }
    return s;
}

static double ratio_of(double a, double b, double floor) {
    return a == b || (isnan(a) && isnan(b)) ? 1 : (fmax(a, b) + floor) / (fmin(a, b) + floor);
}

/* By what factor the bounds of two balls differ; infinite if the balls are not of one value. */
static double distance(oj_ball a, oj_ball b, oj_dtype dtype) {
    if (!oj_is_finite(a) || !oj_is_finite(b))
        return a.r == b.r && (oj_is_unspecified(a) || a.v == b.v || (isnan(a.v) && isnan(b.v))) ? 1
                                                                                                : INFINITY;
    /* The radius of an f64 result may be no more than two libraries' exponentials differ by. */
    if (!(fabs(a.v - b.v) <= fmin(a.r, b.r) * (dtype == OJ_F64 ? 1 : 0.5))) return INFINITY;
    double last = oj_is_floating(dtype) ? oj_half_ulp(dtype, a.v) : 0;
    return fmax(ratio_of(a.r, b.r, last), ratio_of(oj_typical_radius(a, 1), oj_typical_radius(b, 1), last));
}

static bool balls_agree(const side *scalar, const side *engine, const oj_desc *desc, int result, double most,
                        bool estimated, oj_error *error) {
    int64_t strays = estimated ? 1 + oj_count(desc) / STRAY_AMONG : 0;
    for (int64_t i = 0; i < oj_count(desc); i++) {
        oj_ball a = oj_planes_at(&scalar->balls[result], i), b = oj_planes_at(&engine->balls[result], i);
        double ratio =
            scalar->at_jump[result][i] == engine->at_jump[result][i] ? distance(a, b, desc->dtype) : INFINITY;
        if (!(ratio <= most) && !(ratio <= STRAY_RATIO * most && strays-- > 0))
            return oj_fail(
                error,
                "element %lld is (%.17g, r %g, s %g, e %g)%s, and the engine's (%.17g, r %g, s %g, e %g)%s",
                (long long)i, a.v, a.r, sqrt(a.s2), a.e, scalar->at_jump[result][i] ? " at a jump" : "", b.v,
                b.r, sqrt(b.s2), b.e, engine->at_jump[result][i] ? " at a jump" : "");
        totals.ratio = fmax(totals.ratio, ratio);
    }
    return true;
}

/* The run of the scalar reference as a kernel's result, with one element far off if it is `spoilt`. */
static oj_array result_of(oj_arena *arena, const oj_desc *desc, const oj_planes *balls, uint64_t word,
                          bool spoilt) {
    oj_array got = oj_array_new(arena, desc);
    int64_t count = oj_count(desc),
            wrong = spoilt && count ? (int64_t)oj_random_below(word, (uint64_t)count) : -1;
    for (int64_t i = 0; i < count; i++) {
        oj_ball a = oj_planes_at(balls, i);
        oj_store(got.data, desc->dtype, i,
                 i == wrong ? a.v + 1000 * a.r + fabs(a.v) + 3
                            : a.v + copysign(fmin(fabs(a.e), a.r / 4), a.e));
    }
    return got;
}

/* Near a limit the verdict may go either way. Values that cannot be told from 0 may have any ratio. */
static bool judgements_agree(const oj_judgement *a, const oj_judgement *b, double most, oj_error *error) {
    const bool is_gross =
        fmin(a->share, b->share) > 16; /* then the sums hang on whether that element counts */
    const bool is_clear = is_gross || fmax(oj_bound_share(a), oj_bound_share(b)) < 1;
    if (a->at_jumps == b->at_jumps && a->unspecified == b->unspecified &&
        ratio_of(fmin(a->share, HUGE_SHARE), fmin(b->share, HUGE_SHARE), 0.1) <= most * most &&
        (is_gross || ratio_of(a->excess.share, b->excess.share, 0.25) <= most * most) &&
        (!a->rejects_zero || ratio_of(a->magnitude, b->magnitude, DBL_MIN) <= most) &&
        (!is_clear ||
         (a->verdict == b->verdict && a->rule == b->rule && (a->wrong != 1 || a->worst == b->worst))))
        return true;
    return oj_fail(error, "it is %s with the shares %g and %g, and by the engine %s with %g and %g",
                   oj_verdict_names[a->verdict], a->share, a->excess.share, oj_verdict_names[b->verdict],
                   b->share, b->excess.share);
}

static bool is_subnormal(const oj_judgement *j) {
    return fpclassify(j->ball.r) == FP_SUBNORMAL;
}

static bool have_same_bits(const oj_planes *a, const oj_planes *b, const oj_desc *desc) {
    return memcmp(a->v, b->v, (size_t)oj_count(desc) * sizeof(oj_ball)) == 0;
}

/* Of the same balls. Sums over rows may be taken in another order. A share of a subnormal radius is too
 * coarse to sift by. */
static bool judgements_are_equal(const oj_judgement *a, const oj_judgement *b, oj_error *error) {
    return (a->verdict == b->verdict && a->wrong == b->wrong && a->not_finite == b->not_finite &&
            a->cut == b->cut && a->rejects_zero == b->rejects_zero &&
            (ratio_of(a->share, b->share, 0.01) < 1.0001 || is_subnormal(a) || is_subnormal(b)) &&
            ratio_of(a->excess.share, b->excess.share, 0) < 1.0001 &&
            ratio_of(a->coherence, b->coherence, 0) < 1.0001) ||
           oj_fail(error, "the same balls give the shares %.9g and %.9g, and by the engine %.9g and %.9g",
                   a->share, a->excess.share, b->share, b->excess.share);
}

static bool calls_agree(oj_oracle *oracle, oj_answers answers, uint64_t word, oj_arena *arena,
                        oj_error *error) {
    const oj_problem *p = oracle->p;
    const bool is_worst = word % 8 == 0;
    const double most = is_worst || (answers.arithmetic & (OJ_TRUNCATES | OJ_HALF_ACCUMULATOR))
                            ? MOST_RATIO_WITH_DRIFT
                            : MOST_RATIO;
    oj_oracle plain = *oracle;
    plain.means.engine = NULL;
    oj_array *got = OJ_NEW(arena, oj_array, oj_result_count(p->op));
    answers.got = got;
    side scalar = new_side(arena, oracle, &answers, is_worst),
         engine = new_side(arena, oracle, &answers, scalar.worst);
    if (!oj_in_best_place(&plain, &answers, visit, &scalar, error)) /* an index that it computes is invalid */
        return !oj_in_best_place(oracle, &answers, visit, &engine, error) ||
               oj_fail(error, "only the engine takes it");
    if (!oj_in_best_place(oracle, &answers, visit, &engine, error)) return false;
    OJ_FOR_EACH(result, &answers.results) {
        if (!balls_agree(&scalar, &engine, oj_judged_desc(p, result), result, most,
                         oracle->means.engine->used_cublas, error))
            return oj_fail_in(error, "%s", oj_result_name(arena, p->op, result));
        got[result] =
            result_of(arena, oj_judged_desc(p, result), &scalar.balls[result], word, word / 8 % 4 == 0);
    }
    if (!oj_judge(&plain, &answers, scalar.judgements, error) ||
        !oj_judge_unconfirmed(oracle, &answers, engine.judgements, error))
        return false;
    OJ_FOR_EACH(result, &answers.results) {
        const oj_judgement *a = &scalar.judgements[result], *b = &engine.judgements[result];
        bool same = !scalar.worst && !a->at_jumps &&
                    have_same_bits(&scalar.balls[result], &engine.balls[result], oj_judged_desc(p, result));
        if (!judgements_agree(a, b, most, error) || (same && !judgements_are_equal(a, b, error)))
            return oj_fail_in(error, "%s", oj_result_name(arena, p->op, result));
    }
    return true;
}

static void try_case(const oj_case *c, uint64_t seed) {
    oj_case_data data = {c, seed};
    oj_error error;
    const bool filled = oj_case_data_fill(&data, 0, &error);
    if (!filled && totals.failed++ < 5) printf("%s: %s\n", c->name, error.text);
    for (int s = 0; filled && s < c->step_count; s++) {
        if (!data.calls[s]) continue;
        oj_oracle *oracle = &data.calls[s]->given;
        const char *id = oj_format(&data.arena, "%s%s", c->name, c->combination ? c->combination : "");
        uint64_t word = oj_random_key(options.seed, id);
        oj_answers answers = {.results = oj_phase_results(oracle->p, OJ_FORWARD, NULL),
                              .arithmetic = ARITHMETICS[word / 32 % OJ_LENGTH(ARITHMETICS)]};
        oj_set gradients = oj_phase_results(oracle->p, OJ_BACKWARD, &oracle->grads);
        oj_set_unite(&answers.results, &gradients);
        oracle->means.engine->least_flops = 0;
        if (options.verbose) printf("%s, arithmetic %u\n", id, answers.arithmetic);
        if (!calls_agree(oracle, answers, word, &data.arena, &error) && totals.failed++ < 5)
            printf("%s, x %s, arithmetic %u: %s\n", id, oj_shape_text(oracle->p->in).text, answers.arithmetic,
                   error.text);
        totals.calls++;
        totals.by_engine += oracle->means.engine->used != NULL;
    }
    oj_arena_free(&data.arena);
}

static bool try_operator(const oj_op *op, oj_error *error) {
    oj_call_source source = {op, options.seed, OJ_BIT(OJ_BF16 + 1) - 1, options.elements};
    for (int64_t number = 0; number < options.calls; number++) {
        oj_arena arena = {0};
        oj_draft draft;
        if (!oj_generate(&source, number, &arena, &draft, error)) return false;
        oj_case c = oj_draft_case(&arena, &draft);
        try_case(&c, draft.seed);
        oj_arena_free(&arena);
    }
    return true;
}

static bool try_cases(const char *path, oj_error *error) {
    oj_suite suite = {0};
    oj_plan plan;
    if (!oj_suite_load(&suite, path, error) || !oj_plan_make(&plan, &suite, &(oj_selection){0}, error))
        return false;
    for (size_t i = options.seed % (size_t)options.every; i < plan.count; i += (size_t)options.every) {
        oj_arena arena = {0};
        oj_case c;
        if (oj_resolve(plan.items[i].source, plan.items[i].combination, &arena, &c, error) != OJ_RESOLVED)
            return false;
        if (!c.expect_reject && oj_problem_elements(&c.steps[0].problem) <= 4 * options.elements)
            try_case(&c, options.seed);
        oj_arena_free(&arena);
    }
    oj_plan_free(&plan);
    oj_suite_free(&suite);
    return true;
}

static bool try_one(const char *word, const oj_op *op, bool *agrees, oj_error *error) {
    totals = (__typeof__(totals)){.ratio = 1};
    bool ok = op ? try_operator(op, error) : try_cases(word, error);
    printf("%s: %lld calls, %lld by the engine, %lld disagree, bounds within %.3g\n", word,
           (long long)totals.calls, (long long)totals.by_engine, (long long)totals.failed, totals.ratio);
    *agrees &= totals.failed == 0;
    return ok;
}

static bool try_known(bool *agrees, oj_error *error) {
    bool ok = oj_gpu_open(error);
    for (int i = (int)(options.seed % (uint64_t)options.every); ok && i < oj_primitives()->count;
         i += (int)options.every) {
        const oj_op *op = oj_primitives()->ops[i];
        ok = !OJ_ENGINE(oj_engine_knows)(op) || try_one(op->name, op, agrees, error);
    }
    return ok;
}

int main(int count, char **words) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int option; (option = getopt(count, words, "vn:s:e:k:")) != -1;) {
        int64_t value = optarg ? strtoll(optarg, NULL, 10) : 0;
        if (option == '?') return 2;
        options.verbose |= option == 'v';
        if (option == 'n') options.calls = value;
        if (option == 's') options.seed = (uint64_t)value;
        if (option == 'e') options.elements = value;
        if (option == 'k') options.every = oj_max(value, 1);
    }
    const oj_op_table *table;
    oj_error error;
    bool ok = oj_shipped_operators(&table, &error), agrees = true;
    for (char **word = words + optind; ok && *word; word++)
        ok = strcmp(*word, "known") == 0 ? try_known(&agrees, &error)
                                         : try_one(*word, oj_table_find(table, *word), &agrees, &error);
    if (!ok) fprintf(stderr, "%s\n", error.text);
    return !ok ? 2 : !agrees;
}
