#include "harness/search/shrink.h"

#include "base/parallel.h"
#include "harness/cli/observed.h"
#include "harness/cli/suite_run.h"
#include "harness/worker/interrupt.h"
#include "reports/console.h"
#include "reports/wording.h"

#include <inttypes.h>

enum { DEFAULT_SECONDS = 120 };

typedef struct shrink_options {
    oj_run_options run;
    const char *out;
    double seconds;
    bool force;
} shrink_options;

static const oj_option options[] = {
    OJ_SCOPE_ROW(
        "backend", "A,B", OJ_OPTION_LIST, backends,
        "Names, NAME/VARIANT, or paths of .so and .py files; default: the built-in ones that can run here."),
    OJ_FILTER_ROW,
    {"out", "FILE", OJ_OPTION_PATH, offsetof(shrink_options, out), "The case file to write; required."},
    {"force", NULL, OJ_OPTION_FLAG, offsetof(shrink_options, force), "Replace files that differ."},
    {"seconds", "N", OJ_OPTION_SECONDS, offsetof(shrink_options, seconds),
     "Stop shrinking after this long; default: 120."},
    OJ_PROBES_ROW,
    OJ_DEFINE_ROW,
    OJ_PRELOAD_ROW,
    OJ_SEED_ROW,
    OJ_LARGE_ROW,
    OJ_TIMEOUT_ROW,
    OJ_MEMORY_ROW,
    OJ_RUN_ROW("json", "FILE", OJ_OPTION_REPORT, reports.json,
               "Write the report of the shrunk check as JSON."),
    {0},
};

typedef struct job {
    const shrink_options *o;
    oj_scope *scope;
    oj_arena *arena;
    oj_case c;
    oj_result *result;
    const oj_finding *finding;
    oj_shrinker shrinker;
    oj_draft step; /* the blamed one, with the data that it really got */
} job;

/* The first check with a mismatch or a fault, or else the first imprecise one. */
static bool find_check(job *j, oj_error *error) {
    const oj_plan *plan = &j->scope->plan;
    size_t ran = 0;
    for (size_t i = 0; i < plan->count && !(j->result && j->result->verdict > OJ_IMPRECISE); i++) {
        oj_recipe recipe = oj_item_recipe(&plan->items[i]);
        oj_case c;
        oj_results results;
        if (!recipe.make(recipe.context, recipe.number, j->arena, &c, error)) return false;
        c.observation_count = 0;
        if (!oj_session_check(&j->scope->session, &c, NULL, j->arena, &results, error)) return false;
        for (oj_result *r = results.items; r < results.items + results.count; r++) {
            ran += r->verdict != OJ_UNSUPPORTED;
            if (!r->findings ||
                (j->result && (j->result->verdict > OJ_IMPRECISE || r->verdict == OJ_IMPRECISE)))
                continue;
            j->c = c;
            j->result = r;
            j->finding = oj_main_finding(r);
        }
    }
    if (!ran) return oj_fail(error, "no check ran on a backend; see `opjudge list checks`");
    return j->result ||
           oj_fail(error, "there is nothing to shrink: the %zu check%s passed", ran, oj_plural(ran));
}

static void keep_values(job *j, int tensor, const oj_array *array) {
    oj_tensor_spec *spec = &j->step.tensors[tensor];
    if (!spec->desc.present || !array->data) return;
    oj_array *copy = OJ_NEW(j->arena, oj_array, 1);
    *copy = oj_array_new(j->arena, &array->desc);
    memcpy(copy->data, array->data, oj_bytes(&array->desc));
    spec->values = copy;
}

static void witness_step(void *context, const oj_oracle *oracle, const oj_finding *finding) {
    job *j = context;
    if (oj_symptom(finding) != j->shrinker.goal.symptom || strcmp(finding->step, j->finding->step) != 0)
        return;
    const oj_op *op = oracle->p->op;
    for (int i = 0; i < op->input_count; i++) keep_values(j, i, &oracle->in[i]);
    for (int i = 0; i < op->output_count; i++) keep_values(j, op->input_count + i, &oracle->upstream[i]);
}

/* A step of a program is tried on default data, and then on what the steps around it gave it. */
static bool begin(job *j) {
    oj_shrinker *sh = &j->shrinker;
    const oj_step *step = j->c.steps;
    while (j->finding->step && strcmp(step->name, j->finding->step) != 0) step++;
    oj_goal whole = sh->goal;
    sh->goal.variant = oj_pool_variant(&whole.backend->pool, step->problem.op, whole.variant);
    j->step = oj_draft_of_step(j->arena, &j->c, (int)(step - j->c.steps));
    if (oj_shrink_begin(sh, &j->step)) return true;
    oj_settings settings = j->scope->session.settings;
    settings.witness = witness_step;
    settings.witness_context = j;
    if (step->name && !*sh->error.text && oj_goal_check(&whole, &j->c, &settings, j->arena, &sh->error) &&
        oj_shrink_begin(sh, &j->step))
        return true;
    sh->goal = whole;
    return false;
}

/* The combination stays in the name, where known failures may look for it. */
static const char *new_name(const job *j) {
    char *name =
        oj_format(j->arena, "%s-shrunk%s%s", j->c.name, *j->c.combination ? "-" : "", j->c.combination);
    char *kept = name;
    for (const char *c = name; *c; c++)
        if (!strchr("[]", *c)) *kept++ = *c;
    *kept = '\0';
    return name;
}

static int64_t elements_of(const oj_case *c) {
    int64_t elements = 0;
    for (int i = 0; i < c->tensor_count; i++) elements += oj_count(&c->tensors[i].desc);
    return elements;
}

static bool shrink(job *j, oj_report *report, oj_error *error) {
    oj_console console;
    oj_console_open(&console);
    oj_shrinker *sh = &j->shrinker;
    sh->goal = oj_goal_of(&j->scope->session, j->result, j->finding);
    sh->deadline = oj_seconds() + (j->o->seconds ? j->o->seconds : DEFAULT_SECONDS);
    if (!begin(j))
        return oj_fail(error, "%s: %s", j->result->id,
                       *sh->error.text    ? sh->error.text
                       : j->finding->step ? "the finding does not come back when its step runs alone"
                                          : "the finding does not come back, so it cannot be shrunk");
    oj_shrink(sh);
    oj_shrink_finish(sh, new_name(j));
    oj_case c = oj_draft_case(j->arena, &sh->best);
    c.source = j->c.source;
    c.note = oj_format(j->arena, "%s, shrunk from %s", oj_finding_kind(j->finding), j->result->id);
    c.large = j->c.large && elements_of(&c) > INT32_MAX / 8;
    sh->result->shrunk = !sh->cut_short;
    if (!oj_write_finding(&sh->goal, &c, j->o->out, sh->result, j->arena, error)) return false;
    report->results = sh->result;
    report->result_count = 1;
    report->partial = *sh->error.text;
    report->seconds = oj_seconds() - console.started;
    printf("Shrunk from %" PRId64 " to %" PRId64 " elements in %" PRId64 " runs and %.1f s\n",
           elements_of(&j->c), elements_of(&c), sh->attempts, report->seconds);
    oj_console_cause(&console, sh->result);
    return oj_write_reports(report, &j->o->run.reports, error) &&
           (!report->partial || oj_fail(error, "%s", oj_interruption() ? "interrupted" : sh->error.text));
}

static bool check_paths(const shrink_options *o, oj_words paths, oj_error *error) {
    if (!paths.count) return oj_fail(error, "shrink needs a case file or a folder");
    return o->out || oj_fail(error, "shrink needs --out FILE");
}

static int run(oj_arena *arena, const void *parsed, oj_words paths, oj_error *error) {
    const shrink_options *o = parsed;
    oj_scope scope = {.keeps_files = !o->force};
    oj_report report = {0};
    oj_scope_options alone = o->run.scope;
    alone.jobs = 1;
    job j = {o, &scope, arena};
    bool ok = check_paths(o, paths, error) && oj_scope_plan(&scope, &alone, paths, error) &&
              oj_scope_check_outputs(&scope, &alone, (const char *const[]){o->out, o->run.reports.json}, 2,
                                     error) &&
              oj_scope_start(&scope, &alone, error);
    bool lacks_finding = ok && !find_check(&j, error);
    ok = ok && !lacks_finding;
    if (ok) oj_describe_run(&report, &scope.session, NULL);
    ok = ok && shrink(&j, &report, error);
    oj_shrinker_free(&j.shrinker);
    oj_arena_free(&report.arena);
    bool takes_observed = lacks_finding && *scope.session.labels;
    oj_scope_close(&scope);
    if (takes_observed) {
        oj_text rest = {0};
        oj_text_add(&rest, " --out ");
        oj_text_add_shell_word(&rest, o->out);
        oj_point_past_observed("shrink", &alone, paths, oj_text_finish(&rest, arena), error);
    }
    return ok ? OJ_EXIT_OK : oj_failure_status();
}

const oj_command oj_command_shrink = {
    .name = "shrink",
    .arguments = "PATH...",
    .summary = "Reduce a failing case to a small one",
    .description =
        "Takes the first check that has a finding, and searches for the smallest shapes, the simplest "
        "attributes and the plainest values that give the same kind of finding. A program is reduced "
        "to the step that is blamed. Exits with 0 when the file is written, and with 2 on bad input or "
        "when no check has a finding.",
    .options = options,
    .options_size = sizeof(shrink_options),
    .run = run,
};
