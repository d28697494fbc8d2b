#include "harness/search/moves.h"

#include "base/parallel.h"
#include "harness/case/write.h"

#include <stdlib.h>

/* A race may need a few runs. Fills are turned into values up to MOST_FROZEN elements in a call, and
 * the result is kept beyond MOST_READABLE only where that has paid. */
enum { FIRST_RUNS = 3, MOST_FROZEN = 1 << 22, MOST_READABLE = 512 };
enum { ROOM_TO_GROW = 256, ROOM_FOR_WORK = 1 << 20 };

oj_goal oj_goal_of(const oj_session *session, const oj_result *result, const oj_finding *finding) {
    oj_session_backend *backend = session->backends;
    while (backend->not_run || strcmp(backend->pool.profile.name, result->backend) != 0) backend++;
    return (oj_goal){session, backend, result->variant ? result->variant : "", oj_symptom(finding),
                     finding->probe};
}

/* Its one filter is the id of the check. */
static oj_session narrowed(const oj_goal *goal, const oj_case *c, oj_arena *arena) {
    const char **id = OJ_NEW(arena, const char *, 1);
    *id = oj_format(arena, "%s%s@%s%s%s", c->name, c->combination, goal->backend->pool.profile.name,
                    *goal->variant ? "/" : "", goal->variant);
    oj_session session = oj_session_view(goal->session, id, 1);
    session.settings.probes = OJ_BIT(goal->probe) & ~OJ_BIT(OJ_NO_PROBE);
    return session;
}

oj_result *oj_goal_check(const oj_goal *goal, const oj_case *c, const oj_settings *settings, oj_arena *arena,
                         oj_error *error) {
    oj_session session = narrowed(goal, c, arena);
    unsigned probes = session.settings.probes;
    session.settings = *settings;
    session.settings.probes = probes;
    oj_results results;
    if (!oj_session_check(&session, c, NULL, arena, &results, error)) return NULL;
    error->text[0] = '\0';
    for (const oj_finding *f = results.count ? results.items->findings : NULL; f; f = f->next)
        if (oj_symptom(f) == goal->symptom) return results.items;
    return NULL;
}

bool oj_write_finding(const oj_goal *goal, oj_case *c, const char *path, oj_result *result, oj_arena *arena,
                      oj_error *error) {
    oj_session session = narrowed(goal, c, arena);
    oj_target target = {goal->backend, .variant = goal->variant, .id = result->id};
    result->file = c->path = path;
    result->command = oj_session_command(&session, c, &target, NULL, NULL, arena);
    bool is_small = c->step_count == 1 && oj_problem_elements(&c->steps[0].problem) <= MOST_READABLE;
    return oj_case_write(path, c,
                         &(oj_write_options){.seed = session.settings.seed,
                                             .keep_fills = !is_small,
                                             .rule = session.settings.rule},
                         error);
}

static void assign_problem(oj_problem *to, const oj_problem *from) {
    memcpy(to->attrs, from->attrs, sizeof *to->attrs * (size_t)from->op->attr_count);
    memcpy(to->in, from->in, sizeof *to->in * (size_t)from->op->input_count);
    memcpy(to->out, from->out, sizeof *to->out * (size_t)from->op->output_count);
    to->dtype = from->dtype;
    to->graph = from->graph;
}

oj_problem *oj_edit_problem(oj_shrinker *sh) {
    assign_problem(&sh->candidate, &sh->best.problem);
    return &sh->candidate;
}

static void adopt(oj_shrinker *sh, oj_draft s) {
    assign_problem(&sh->best.problem, &s.problem);
    s.problem = sh->best.problem;
    s.tensors = memcpy(sh->best.tensors, s.tensors, sizeof *s.tensors * (size_t)oj_draft_tensor_count(&s));
    sh->best = s;
}

static bool adopt_if_failing(oj_shrinker *sh, const oj_draft *candidate, bool thorough) {
    oj_settings settings = sh->goal.session->settings;
    settings.terse = settings.unconfirmed = !thorough;
    oj_arena arena = {0};
    oj_draft copy = oj_draft_copy(&arena, candidate);
    oj_arena_free(&sh->scratch);
    for (oj_tensor_spec *t = copy.tensors; t < copy.tensors + oj_draft_tensor_count(&copy); t++)
        if (t->values) oj_apply_overlap(&(oj_array){t->values->desc, t->values->data}, &t->layout);
    oj_case c = oj_draft_case(&arena, &copy);
    oj_result *result = *sh->error.text ? NULL : oj_goal_check(&sh->goal, &c, &settings, &arena, &sh->error);
    sh->attempts++;
    sh->cut_short |= *sh->error.text != '\0';
    oj_arena_free(result ? &sh->arena : &arena);
    if (!result) return false;
    sh->arena = arena;
    adopt(sh, copy);
    sh->result = result;
    /* Once the call fails as it stands, it needs no probe. */
    for (const oj_finding *f = result->findings; f; f = f->next)
        if (oj_symptom(f) == sh->goal.symptom && !f->probe) sh->goal.probe = OJ_NO_PROBE;
    return true;
}

static bool is_new(oj_shrinker *sh, const oj_draft *candidate) {
    uint64_t hash = oj_draft_hash(candidate);
    for (size_t i = 0; i < sh->tried_count; i++)
        if (sh->tried[i] == hash) return false;
    sh->tried = oj_grow(sh->tried, sh->tried_count, &sh->tried_capacity, sizeof hash);
    sh->tried[sh->tried_count++] = hash;
    return true;
}

static uint64_t flaw_of(const oj_draft *s) {
    oj_error flaw;
    return s->invalid && oj_draft_flaw(s, &flaw) ? oj_gist(flaw.text) : 0;
}

bool oj_attempt(oj_shrinker *sh, const oj_draft *candidate) {
    sh->cut_short |= oj_seconds() > sh->deadline;
    if (!sh->cut_short && flaw_of(candidate) == sh->flaw && is_new(sh, candidate))
        return adopt_if_failing(sh, candidate, false);
    oj_arena_free(&sh->scratch);
    return false;
}

bool oj_admits(oj_shrinker *sh, oj_problem *p) {
    oj_error flaw;
    oj_arena_free(&sh->graph);
    oj_problem old = oj_problem_copy(&sh->graph, &sh->best.problem);
    bool needs_flaw = sh->best.invalid && !oj_infer(&old, &sh->graph, &flaw);
    return oj_infer(p, &sh->graph, &flaw) ? !needs_flaw : needs_flaw && oj_gist(flaw.text) == sh->flaw;
}

static bool has_values(const oj_draft *s) {
    for (int i = 0; i < oj_draft_tensor_count(s); i++)
        if (s->tensors[i].values) return true;
    return false;
}

/* The work counts too: an axis that moves can square it, with the same elements. */
static bool outgrows(const oj_problem *p, const oj_draft *best) {
    return oj_problem_elements(p) > 2 * oj_problem_elements(&best->problem) + ROOM_TO_GROW ||
           (!best->invalid && oj_flops(p) > 2 * oj_flops(&best->problem) + ROOM_FOR_WORK);
}

bool oj_attempt_problem(oj_shrinker *sh, oj_problem *p) {
    if (sh->cut_short || !oj_admits(sh, p) || outgrows(p, &sh->best)) return false;
    for (int anchor = OJ_KEEP_HEAD; anchor <= (has_values(&sh->best) ? OJ_KEEP_TAIL : OJ_KEEP_HEAD);
         anchor++) {
        oj_draft candidate = oj_draft_variant(&sh->scratch, &sh->best);
        candidate.problem = *p;
        oj_refit(&sh->scratch, &candidate, (oj_anchor)anchor);
        if (oj_attempt(sh, &candidate)) return true;
    }
    return false;
}

bool oj_shrink_begin(oj_shrinker *sh, const oj_draft *s) {
    sh->best = oj_draft_variant(&sh->lists, s);
    sh->candidate = oj_problem_copy(&sh->lists, &s->problem);
    sh->flaw = flaw_of(s);
    is_new(sh, s);
    for (int i = 0; i < FIRST_RUNS && !sh->cut_short; i++)
        if (adopt_if_failing(sh, s, false)) return true;
    return false;
}

/* The last moves try calls that are about as large as `best`, so they wait until the others are stuck. */
static bool shrink_call(oj_shrinker *sh) {
    bool improved = oj_lower_sizes(sh);
    improved |= oj_simplify_form(sh);
    improved |= oj_restore_fills(sh);
    return improved || oj_drop_axes(sh) || oj_merge_sizes(sh) || oj_bisect_sizes(sh);
}

/* Constants stay fills: no cut changes them. */
static oj_draft frozen(oj_shrinker *sh) {
    oj_draft s = oj_draft_variant(&sh->scratch, &sh->best);
    for (int i = 0; i < oj_draft_tensor_count(&s); i++) {
        const oj_tensor_spec *t = &s.tensors[i];
        if (t->values || t->fill.kind != OJ_FILL_CONST || t->fill.patch_count)
            oj_draft_freeze(&sh->scratch, &s, i, sh->goal.session->settings.seed);
    }
    return s;
}

/* A fill gives other values for each shape, so a finding that hangs on a few of them needs them fixed. */
static void shrink_frozen(oj_shrinker *sh) {
    int64_t before = oj_problem_elements(&sh->best.problem);
    if (before > MOST_FROZEN) return;
    oj_arena arena = {0};
    oj_draft filled = oj_draft_copy(&arena, &sh->best), candidate = frozen(sh);
    if (has_values(&candidate) && adopt_if_failing(sh, &candidate, false)) {
        while (shrink_call(sh) || oj_flatten_fills(sh) || oj_simplify_elements(sh)) {
        }
        int64_t after = oj_problem_elements(&sh->best.problem);
        if (after > MOST_READABLE && after > before / 2 && !has_values(&filled))
            adopt_if_failing(sh, &filled, false);
    }
    oj_arena_free(&arena);
}

void oj_shrink(oj_shrinker *sh) {
    oj_simplify_form(sh);
    while (shrink_call(sh)) {
    }
    /* Constants come late where they can: they hide much, and a larger call may then be needed. */
    if (oj_problem_elements(&sh->best.problem) > MOST_READABLE)
        while (oj_flatten_fills(sh) || shrink_call(sh)) {
        }
    if (!sh->cut_short) shrink_frozen(sh);
    while (oj_flatten_fills(sh) || shrink_call(sh)) {
    }
}

void oj_shrink_finish(oj_shrinker *sh, const char *name) {
    oj_draft renamed = sh->best;
    renamed.name = name;
    if (adopt_if_failing(sh, &renamed, true)) return;
    renamed = frozen(sh);
    renamed.name = name;
    if (!adopt_if_failing(sh, &renamed, true)) adopt_if_failing(sh, &sh->best, true);
}

void oj_shrinker_free(oj_shrinker *sh) {
    oj_arena_free(&sh->arena);
    oj_arena_free(&sh->scratch);
    oj_arena_free(&sh->lists);
    oj_arena_free(&sh->graph);
    free(sh->tried);
}
