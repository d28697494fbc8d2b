#include "base/locate.h"
#include "base/parallel.h"
#include "harness/cli/scope.h"
#include "harness/selftest/hunt.h"
#include "harness/selftest/show.h"
#include "harness/worker/interrupt.h"

/* More would only wait for one another on a GPU. */
enum { DEFAULT_JOBS = 4 };
static const size_t KEPT_BYTES = (size_t)64 << 20;

typedef struct selftest_options {
    oj_scope_options scope;
    oj_words filters;
    const char *bugs, *json;
    bool list;
} selftest_options;

#define ROW(name, value, kind, member, help) \
    { name, value, kind, offsetof(selftest_options, member), help }

static const oj_option options[] = {
    ROW("list", NULL, OJ_OPTION_FLAG, list, "Print the bugs, and run nothing."),
    OJ_SCOPE_ROW("backend", "A,B", OJ_OPTION_LIST, backends,
                 "Only the bugs of these backends, each of which must start."),
    ROW("filter", "GLOB", OJ_OPTION_PATHS, filters,
        "Only the bugs whose name or BACKEND/NAME matches; only * is special; may be repeated."),
    OJ_SEED_ROW,
    OJ_PROBES_ROW,
    OJ_SCOPE_ROW("large", NULL, OJ_OPTION_FLAG, large, "Also the bugs that need a case tagged large."),
    OJ_SCOPE_ROW("jobs", "N", OJ_OPTION_COUNT, jobs, "Bugs at a time; default: the cores, up to 4."),
    OJ_MEMORY_ROW,
    ROW("bugs", "FILE", OJ_OPTION_PATH, bugs, "The table of bugs; default: the shipped one."),
    ROW("json", "FILE", OJ_OPTION_REPORT, json, "Write what became of each bug as JSON."),
    {0},
};

static bool filter_takes(const char *filter, const oj_bug *bug) {
    return oj_glob_matches(filter, bug->id) || oj_glob_matches(filter, bug->variant);
}

static bool is_wanted(const selftest_options *o, const oj_bug *bug) {
    bool named = o->scope.backends.count == 0, matches = o->filters.count == 0;
    for (size_t i = 0; i < o->scope.backends.count; i++)
        named |= strcmp(o->scope.backends.items[i], bug->backend) == 0;
    for (size_t i = 0; i < o->filters.count; i++) matches |= filter_takes(o->filters.items[i], bug);
    return named && matches;
}

static bool has_backend(const oj_bugs *bugs, const char *name) {
    for (size_t i = 0; i < bugs->count; i++)
        if (strcmp(bugs->items[i].backend, name) == 0) return true;
    return false;
}

static bool select_bugs(const selftest_options *o, oj_arena *arena, oj_bugs *bugs, oj_error *error) {
    const char *path = o->bugs ? o->bugs : oj_format(arena, "%s/planted/bugs.json", oj_locate()->data);
    if (!oj_bugs_read(bugs, arena, path, error)) return false;
    for (size_t i = 0; i < o->scope.backends.count; i++)
        if (!has_backend(bugs, o->scope.backends.items[i]))
            return oj_fail(error, "backend \"%s\" has no planted bugs; see `opjudge selftest --list`",
                           o->scope.backends.items[i]);
    size_t kept = 0;
    for (oj_bug *bug = bugs->items; bug < bugs->items + bugs->count; bug++) {
        if (bug->needs_large && !o->scope.large) {
            bug->fate = OJ_SKIPPED;
            bug->reason = "a bug that needs a large case runs only with --large";
        }
        if (is_wanted(o, bug)) bugs->items[kept++] = *bug;
    }
    bugs->count = kept;
    for (size_t i = 0; i < o->filters.count; i++) {
        size_t at = 0;
        while (at < kept && !filter_takes(o->filters.items[i], &bugs->items[at])) at++;
        if (at == kept)
            return oj_fail(error, "no bug matches \"%s\"; see `opjudge selftest --list`",
                           o->filters.items[i]);
    }
    return kept || oj_fail(error, "no bug matches; see `opjudge selftest --list`");
}

static int exit_status(const oj_bugs *bugs, oj_error *error) {
    bool any = false;
    for (const oj_bug *bug = bugs->items; bug < bugs->items + bugs->count; bug++) {
        if (bug->fate != OJ_CAUGHT && bug->fate != OJ_SKIPPED) return OJ_EXIT_FINDING;
        any |= bug->fate == OJ_CAUGHT;
    }
    if (!any) oj_error_set(error, "no bug was tried: every one was skipped");
    return any ? OJ_EXIT_OK : OJ_EXIT_USAGE;
}

static int hunt_bugs(const selftest_options *o, oj_bugs bugs, const oj_plan *plan, oj_error *error) {
    double started = oj_seconds();
    int64_t jobs = o->scope.jobs ? o->scope.jobs : oj_min(oj_core_count(), DEFAULT_JOBS);
    oj_hunt hunt = {.bugs = bugs,
                    .plan = plan,
                    .settings = {.seed = o->scope.seed,
                                 .limits = {1, 1, OJ_DEFAULT_TIMEOUT, OJ_AMONG_OTHERS, KEPT_BYTES},
                                 .terse = true},
                    .jobs = (int)oj_min(jobs, (int64_t)bugs.count),
                    .needs_gpu = o->scope.backends.count > 0,
                    .on_fate = oj_show_fate};
    if (!oj_parse_probes(o->scope.probes.items, o->scope.probes.count, &hunt.settings.probes, error))
        return OJ_EXIT_USAGE;
    oj_catch_interrupts();
    bool whole = oj_hunt_run(&hunt, error);
    oj_show_fate_totals(&bugs, oj_seconds() - started);
    bool written = !o->json || oj_write_fates(&bugs, o->scope.seed, o->json, error);
    oj_hunt_free(&hunt);
    return whole && written ? exit_status(&bugs, error) : oj_failure_status();
}

static int run(oj_arena *arena, const void *parsed, oj_words paths, oj_error *error) {
    const selftest_options *o = parsed;
    oj_bugs bugs;
    if (!select_bugs(o, arena, &bugs, error)) return OJ_EXIT_USAGE;
    if (o->list) {
        for (size_t i = 0; i < bugs.count; i++) oj_show_bug(&bugs.items[i]);
        return OJ_EXIT_OK;
    }
    oj_scope scope = {0};
    bool ready = oj_scope_plan(&scope, &o->scope, paths, error) &&
                 oj_scope_check_outputs(&scope, &o->scope, &o->json, 1, error) &&
                 (!o->json || !o->bugs || !oj_same_file(o->bugs, o->json) || oj_refuse_input(o->json, error));
    int status = ready ? hunt_bugs(o, bugs, &scope.plan, error) : OJ_EXIT_USAGE;
    oj_scope_close(&scope);
    return status;
}

const oj_command oj_command_selftest = {
    .name = "selftest",
    .arguments = "[PATH...]",
    .summary = "Show that planted bugs are caught",
    .description =
        "Runs the cases in the files and folders, by default the shipped suite, against kernels with one "
        "planted bug each, and prints the kind of finding, the probe and the case that caught it. The same "
        "kernels without the bug must pass those cases. Exits with 1 if a bug escapes or is caught as the "
        "wrong kind. Without a GPU, the bugs that need one are reported as skipped.",
    .options = options,
    .options_size = sizeof(selftest_options),
    .run = run,
};
