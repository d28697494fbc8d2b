#include "harness/search/fuzz.h"

#include "base/locate.h"
#include "base/parallel.h"
#include "harness/case/spelling.h"
#include "harness/case/suite.h"
#include "harness/check/explain.h"
#include "harness/cli/suite_run.h"
#include "harness/worker/interrupt.h"
#include "reports/console.h"

#include <inttypes.h>
#include <unistd.h>

enum { DEFAULT_SECONDS = 60, DEFAULT_SHRINK_SECONDS = 60, DEFAULT_CALL_SECONDS = 20 };
#define DEFAULT_FOLDER "findings"

typedef struct fuzz_options {
    oj_run_options run;
    oj_words ops, dtypes;
    double seconds, shrink_seconds;
    int64_t count, elements;
    const char *out;
    bool invalid, no_shrink;
} fuzz_options;

/* clang-format off */
#define ROW(name, value, kind, member, help) {name, value, kind, offsetof(fuzz_options, member), help}
/* clang-format on */

static const oj_option options[] = {
    ROW("op", "A,B", OJ_OPTION_LIST, ops,
        "Operators, where * is special; default: all that a backend lists."),
    OJ_SCOPE_ROW(
        "backend", "A,B", OJ_OPTION_LIST, backends,
        "Names, NAME/VARIANT, or paths of .so and .py files; default: the built-in ones that can run here."),
    ROW("dtype", "A,B", OJ_OPTION_LIST, dtypes, "Some of f32, f64, f16 and bf16; default: all."),
    ROW("elements", "N", OJ_OPTION_COUNT, elements, "Only tensors of up to about N elements; default: 2^20."),
    ROW("seconds", "N", OJ_OPTION_SECONDS, seconds,
        "Search for this long; default: 60, unless --count is given."),
    ROW("count", "N", OJ_OPTION_COUNT, count, "Search this many calls."),
    OJ_SCOPE_ROW("seed", "N", OJ_OPTION_SEED, seed, "The seed of the calls; default: 0."),
    ROW("out", "DIR", OJ_OPTION_PATH, out, "Where the case files go; default: " DEFAULT_FOLDER "."),
    ROW("invalid", NULL, OJ_OPTION_FLAG, invalid,
        "Also calls that break one precondition, and must be refused."),
    ROW("shrink-seconds", "N", OJ_OPTION_SECONDS, shrink_seconds,
        "The most time for shrinking all findings, after the search; default: 60."),
    ROW("no-shrink", NULL, OJ_OPTION_FLAG, no_shrink,
        "Write the smallest call of each symptom as it was found."),
    OJ_RUN_ROW("fail-fast", NULL, OJ_OPTION_FLAG, fail_fast,
               "End the search at the first finding that fails the run."),
    OJ_RUN_ROW("strict", NULL, OJ_OPTION_FLAG, strict,
               "Has no effect on a search, in which no entry is stale."),
    OJ_PROBES_ROW,
    OJ_KNOWN_ROW,
    OJ_DEFINE_ROW,
    OJ_PRELOAD_ROW,
    OJ_JOBS_ROW,
    OJ_GPU_WORKERS_ROW,
    OJ_SCOPE_ROW("timeout", "SECONDS", OJ_OPTION_SECONDS, timeout, "The limit for one call; default: 20."),
    OJ_MEMORY_ROW,
    OJ_REPORT_ROWS,
    {0},
};

static bool read_dtypes(oj_words words, unsigned *dtypes, oj_error *error) {
    *dtypes = words.count ? 0 : OJ_BIT(OJ_BF16 + 1) - 1;
    for (size_t i = 0; i < words.count; i++) {
        int dtype = oj_name_position(oj_dtype_names, oj_dtype_spelling(words.items[i]));
        if (dtype < 0 || !oj_is_floating((oj_dtype)dtype))
            return oj_fail(error, "--dtype has \"%s\", expected f32, f64, f16 or bf16", words.items[i]);
        *dtypes |= OJ_BIT(dtype);
    }
    return true;
}

static bool check_op_names(oj_arena *arena, const oj_op_table *table, oj_words globs, oj_error *error) {
    oj_op_table all = oj_table_flatten(table, arena);
    const char **names = oj_table_names(&all, arena);
    for (size_t i = 0; i < globs.count; i++) {
        const char **name = names;
        while (*name && !oj_glob_matches(globs.items[i], *name)) name++;
        if (*name) continue;
        const char *closest = oj_closest_word(globs.items[i], names);
        return oj_fail(error, "there is no operator \"%s\"; %s", globs.items[i],
                       closest ? oj_format(arena, "did you mean %s?", closest) : "see `opjudge list ops`");
    }
    return true;
}

static bool choose_ops(oj_arena *arena, const oj_op_table *table, oj_words globs, oj_fuzzer *f,
                       oj_error *error) {
    oj_op_table all = oj_table_flatten(table, arena);
    const oj_op **ops = OJ_NEW(arena, const oj_op *, all.count + 1);
    f->ops = ops;
    for (int op = 0; op < all.count; op++) {
        bool wanted = globs.count == 0, listed = false;
        for (size_t i = 0; i < globs.count; i++) wanted |= oj_glob_matches(globs.items[i], all.ops[op]->name);
        for (size_t i = 0; i < f->session->backend_count; i++)
            listed |= !f->session->backends[i].not_run &&
                      oj_pool_variants(&f->session->backends[i].pool, all.ops[op])->listed;
        if (wanted && listed) *ops++ = all.ops[op];
    }
    return *f->ops || oj_fail(error, "no backend lists %s; see `opjudge list backends`",
                              globs.count ? "an operator of --op" : "any operator");
}

/* Before the search, and without leaving an empty folder behind. */
static bool check_folder(const char *path, oj_error *error) {
    bool existed = access(path, F_OK) == 0;
    if (!oj_make_folder(path, error)) return false;
    if (!existed) rmdir(path);
    return true;
}

/* The seed goes into each case, so that its file needs none. The shipped known failures apply. */
static bool start(oj_arena *arena, oj_scope *scope, const fuzz_options *o, oj_error *error) {
    oj_scope_options *own = OJ_NEW(arena, oj_scope_options, 1);
    *own = o->run.scope;
    own->seed = 0;
    own->timeout = own->timeout ? own->timeout : DEFAULT_CALL_SECONDS;
    const char *shipped = oj_format(arena, "%s/cases/" OJ_KNOWN_FAILURES_FILE, oj_locate()->data);
    if ((access(shipped, F_OK) == 0 && !oj_scope_imply_known(scope, shipped, error)) ||
        !oj_scope_check_outputs(scope, own, OJ_REPORT_PATHS(&o->run.reports), error) ||
        !oj_scope_start(scope, own, error))
        return false;
    oj_scope_name_known(scope);
    return !own->backends.count || !*scope->session.labels ||
           oj_fail(error, "--backend names observed results, which cannot run new calls");
}

static void show_progress(void *console, const oj_fuzzer *f, const oj_result *news) {
    oj_console_searching(console, f->totals.checks - f->totals.declined, f->totals.failed, news);
}

/* The checks that ran, of the operators and on the backend that these name. */
static int64_t count_judged(const oj_report *report, const char *op_glob, const char *backend) {
    int64_t count = 0;
    for (const oj_search_record *r = report->searched; r < report->searched + report->searched_count; r++)
        if (oj_glob_matches(op_glob, r->op) && (!backend || strcmp(r->backend, backend) == 0))
            count += r->checks - r->declined;
    return count;
}

/* A search that judged nothing must not go green. */
static bool judged_enough(oj_words ops, const oj_report *report, oj_error *error) {
    if (oj_report_fails(report)) return true;
    for (const oj_backend_record *b = report->backends; b < report->backends + report->backend_count; b++)
        if (b->named && !count_judged(report, "*", b->name))
            return oj_fail(error, "backend %s declined every call", b->name);
    for (size_t i = 0; i < ops.count; i++)
        if (!count_judged(report, ops.items[i], NULL))
            return oj_fail(error, "no check was judged for --op %s", ops.items[i]);
    return count_judged(report, "*", NULL) || oj_fail(error, "no check ran: every call was declined");
}

static bool search(oj_fuzzer *f, oj_report *report, oj_error *error) {
    oj_console console;
    oj_console_open(&console);
    f->context = &console;
    size_t ops = 0;
    while (f->ops[ops]) ops++;
    printf("Fuzzing %zu operator%s with seed %" PRIu64 "\n", ops, ops == 1 ? "" : "s", f->source.seed);
    fflush(stdout);
    oj_error later;
    bool whole = oj_fuzz_search(f, error);
    if (!whole) f->shrink_seconds = 0;
    whole &= oj_fuzz_conclude(f, report, whole ? error : &later);
    f->context = NULL;
    report->partial = !whole;
    report->seconds = oj_seconds() - console.started;
    oj_console_searched(&console, report);
    return whole;
}

static int run(oj_arena *arena, const void *parsed, oj_words arguments, oj_error *error) {
    const fuzz_options *o = parsed;
    oj_scope scope = {.keeps_files = true};
    oj_report report = {.strict = o->run.strict};
    oj_fuzzer f = {.session = &scope.session,
                   .source = {.seed = o->run.scope.seed, .elements = o->elements, .invalid = o->invalid},
                   .count = o->count,
                   .seconds = o->seconds || o->count ? o->seconds : DEFAULT_SECONDS,
                   .shrink_seconds = o->no_shrink        ? 0
                                     : o->shrink_seconds ? o->shrink_seconds
                                                         : DEFAULT_SHRINK_SECONDS,
                   .memory = o->run.scope.memory ? o->run.scope.memory : oj_default_memory(),
                   .fail_fast = o->run.fail_fast,
                   .folder = o->out ? o->out : DEFAULT_FOLDER,
                   .progress = show_progress};
    bool ready = (!arguments.count ||
                  oj_fail(error, "fuzz takes no argument, and got \"%s\"; name operators with --op",
                          arguments.items[0])) &&
                 read_dtypes(o->dtypes, &f.source.dtypes, error) &&
                 oj_scope_define(&scope, &o->run.scope, error) &&
                 check_op_names(arena, scope.suite.ops, o->ops, error) && check_folder(f.folder, error) &&
                 start(arena, &scope, o, error) && choose_ops(arena, scope.suite.ops, o->ops, &f, error);
    oj_describe_run(&report, ready ? &scope.session : &(oj_session){.settings = scope.session.settings},
                    NULL);
    report.seed = f.source.seed;
    report.partial = !ready;
    bool ok = ready && search(&f, &report, error) && judged_enough(o->ops, &report, error);
    if (!ok) report.error = oj_copy_text(arena, error->text);
    if (ready || oj_interruption()) ok &= oj_write_reports(&report, &o->run.reports, error);
    int status = !ok ? oj_failure_status() : oj_report_fails(&report) ? OJ_EXIT_FINDING : OJ_EXIT_OK;
    oj_arena_free(&report.arena);
    oj_scope_close(&scope);
    oj_fuzzer_free(&f);
    return status;
}

const oj_command oj_command_fuzz = {
    .name = "fuzz",
    .arguments = "",
    .summary = "Search for calls that a backend gets wrong",
    .description =
        "Draws calls from the operators' definitions, and judges each backend on them with all guards "
        "and probes. Then it sorts the findings by cause, shrinks one call of each, and writes it as a "
        "case file. With --count, the same seed gives the same findings. Exits as `run` does.",
    .options = options,
    .options_size = sizeof(fuzz_options),
    .run = run,
};
