/* Runs checks until one has a finding, and gives the means to look into that one without a suite. */
#include "base/text.h"
#include "harness/cli/observed.h"
#include "harness/cli/python.h"
#include "harness/cli/scope.h"
#include "reports/escape.h"

#include <dirent.h>
#include <errno.h>
#include <ftw.h>
#include <stdlib.h>

typedef struct repro_options {
    oj_scope_options scope;
    const char *out;
    bool force;
    oj_words spared; /* the files in `out` that are inputs */
} repro_options;

static bool is_framework(const char *backend) {
    return strchr(backend, ':') && !strchr(backend, '/') &&
           strncmp(backend, OJ_OBSERVED, strlen(OJ_OBSERVED)) != 0;
}

static bool is_new_finding(const oj_result *result) {
    return result->findings && !result->known;
}

static bool until_a_finding(void *context, const oj_result *result, size_t done) {
    (void)done;
    bool *found = context;
    *found |= result && is_new_finding(result);
    return !*found;
}

static void print_line(const char *lead, const char *text) {
    fputs(lead, stdout);
    oj_put_escaped(stdout, text, OJ_FOR_TERMINAL_LINES);
    putchar('\n');
}

static void print_commands(oj_arena *arena, const oj_pool *pool, const oj_result *result) {
    print_line("", oj_format(arena, "%s: %s", oj_verdict_names[result->verdict], result->id));
    if (!pool->spec.module) {
        print_line("To run that check alone:\n  ", result->command);
        return;
    }
    const char *command = oj_format(arena, "%s --in-process", result->command);
    print_line("To run that check in one process, under a debugger:\n  gdb -ex run --args ", command);
    print_line(pool->profile.device_count ? "or a memory checker:\n  compute-sanitizer "
                                          : "or a memory checker:\n  valgrind ",
               command);
}

static void find_inputs(oj_arena *arena, repro_options *o, const oj_scope *scope) {
    struct dirent **entries = NULL;
    int count = scandir(o->out, &entries, NULL, NULL);
    o->spared.items = OJ_NEW(arena, const char *, count + 1);
    for (int i = 0; i < count; i++) {
        const char *path = oj_format(arena, "%s/%s", o->out, entries[i]->d_name);
        if (!scope->rule.allows(scope, path, &(oj_error){""}))
            o->spared.items[o->spared.count++] = oj_copy_text(arena, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
}

/* Leaves a report of the one check in the dump, for the script's writer. */
static bool look(oj_arena *arena, repro_options *o, oj_words paths, oj_error *error) {
    oj_scope scope = {0};
    oj_report report = {0};
    bool found = false;
    oj_runner runner = {&scope.session, &scope.plan, .progress = until_a_finding, .context = &found};
    bool ok = oj_scope_plan(&scope, &o->scope, paths, error) && oj_scope_start(&scope, &o->scope, error);
    if (ok) {
        oj_scope_name_known(&scope);
        runner.memory = scope.selection.memory;
        oj_describe_run(&report, &scope.session, &scope.plan);
        ok = oj_runner_run(&runner, &report, error);
    }
    size_t at = 0;
    while (at < report.result_count && !is_new_finding(&report.results[at])) at++;
    if (ok && at == report.result_count)
        ok = oj_fail(error, "there is nothing to reproduce: no finding in %zu check%s", at,
                     at == 1 ? "" : "s");
    if (ok && o->scope.dump) {
        find_inputs(arena, o, &scope);
        report.results += at;
        report.result_count = 1;
        ok = oj_write_json(&report, oj_format(arena, "%s/report.json", o->scope.dump), error);
    } else if (ok) {
        print_commands(arena, &scope.session.backends[0].pool, &report.results[at]);
    }
    oj_runner_free(&runner);
    oj_arena_free(&report.arena);
    oj_scope_close(&scope);
    return ok;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status;
    (void)kind;
    (void)place;
    return remove(path);
}

static void hand_over(oj_arena *arena, const repro_options *o, oj_error *error) {
    const char *fixed[] = {o->scope.dump, o->out, o->force ? "replace" : "keep"};
    oj_words words = {OJ_NEW(arena, const char *, OJ_LENGTH(fixed) + o->spared.count)};
    for (int i = 0; i < OJ_LENGTH(fixed); i++) words.items[words.count++] = fixed[i];
    for (size_t i = 0; i < o->spared.count; i++) words.items[words.count++] = o->spared.items[i];
    fflush(stdout);
    oj_become_python(arena, "repro.py", words, error);
}

static int repro(oj_arena *arena, const void *parsed, oj_words paths, oj_error *error) {
    repro_options o = *(const repro_options *)parsed;
    o.scope.jobs = 1; /* so that the first finding is always the same one */
    if (o.scope.backends.count != 1 ||
        strncmp(o.scope.backends.items[0], OJ_OBSERVED, strlen(OJ_OBSERVED)) == 0) {
        oj_error_set(error, "repro needs --backend with the one backend that runs the kernel");
        if (o.scope.backends.count <= 1) oj_point_past_observed("repro", &o.scope, paths, "", error);
        return OJ_EXIT_USAGE;
    }
    if (!is_framework(o.scope.backends.items[0]))
        return look(arena, &o, paths, error) ? OJ_EXIT_OK : oj_failure_status();

    const char *temporary = getenv("TMPDIR");
    char *dump = oj_format(arena, "%s/opjudge-XXXXXX", temporary && *temporary ? temporary : "/tmp");
    if (!mkdtemp(dump)) {
        oj_error_set(error, "cannot create the folder %s: %s", dump, strerror(errno));
        return OJ_EXIT_USAGE;
    }
    o.scope.dump = dump;
    o.out = o.out ? o.out : "repro";
    /* Once it has started, repro.py removes the dump. */
    if (look(arena, &o, paths, error)) hand_over(arena, &o, error);
    nftw(dump, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    return oj_failure_status();
}

const oj_command oj_command_repro = {
    .name = "repro",
    .arguments = "[PATH...]",
    .summary = "Turn a finding into a stand-alone script, or a debugger's command",
    .description =
        "Runs the checks on one backend until one has a finding. For a framework it writes repro.py, "
        "which needs only that framework, runs it, and writes issue.md for the framework's "
        "tracker. For a shared module it prints the commands that run that check in one process, "
        "under gdb and a memory checker. Exits with 1 if the script does not show the fault, and "
        "with 2 if there is no finding.",
    .options =
        (const oj_option[]){
            OJ_SCOPE_ROW("backend", "NAME", OJ_OPTION_LIST, backends, "The backend; required."),
            OJ_FILTER_ROW,
            {"out", "DIR", OJ_OPTION_PATH, offsetof(repro_options, out),
             "Where the files go; default: repro."},
            {"force", NULL, OJ_OPTION_FLAG, offsetof(repro_options, force),
             "Replace files there that differ."},
            OJ_PROBES_ROW,
            OJ_SEED_ROW,
            OJ_LARGE_ROW,
            OJ_KNOWN_ROW,
            OJ_DEFINE_ROW,
            OJ_PRELOAD_ROW,
            OJ_TIMEOUT_ROW,
            OJ_MEMORY_ROW,
            {0},
        },
    .options_size = sizeof(repro_options),
    .run = repro,
};
