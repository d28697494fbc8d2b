#include "harness/cli/scope.h"

#include "base/blocks.h"
#include "base/json.h"
#include "base/locate.h"
#include "base/parallel.h"
#include "base/random.h"
#include "config.h"
#include "harness/check/explain.h"
#include "harness/cli/accounts.h"
#include "harness/worker/children.h"
#include "harness/worker/interrupt.h"
#include "reports/escape.h"

#include <ctype.h>
#include <stdlib.h>
#include <unistd.h>

enum { DEFAULT_GPU_WORKERS = 1, MOST_JOBS = 1024 };
static const size_t MOST_RECYCLED = (size_t)4 << 30;

static bool parse_shard(const char *text, oj_selection *selection, oj_error *error) {
    if (!text) return true;
    char *slash, *end = NULL;
    long shard = strtol(text, &slash, 10),
         count = *slash == '/' && isdigit(slash[1]) ? strtol(slash + 1, &end, 10) : 0;
    if (!isdigit(*text) || !end || *end || shard < 1 || shard > count || count > OJ_MAX_CHECKS)
        return oj_fail(error, "--shard is \"%s\", expected I/N with I from 1 to N, such as 2/4", text);
    selection->shard = (int)shard;
    selection->shard_count = (int)count;
    return true;
}

/* Each file counts once, however it is reached. */
static bool load_known(oj_scope *scope, const char *path, bool is_implied, oj_error *error) {
    char real[PATH_MAX];
    const char *name = realpath(path, real) ? oj_copy_text(&scope->arena, real) : path;
    for (const struct oj_known_path *seen = scope->known_paths; seen; seen = seen->next)
        if (strcmp(seen->path, name) == 0) return true;
    struct oj_known_path *added = OJ_NEW(&scope->arena, struct oj_known_path, 1);
    *added = (struct oj_known_path){scope->known_paths, name, is_implied};
    scope->known_paths = added;
    return oj_known_load(&scope->known, path, error);
}

bool oj_scope_imply_known(oj_scope *scope, const char *path, oj_error *error) {
    return load_known(scope, path, true, error);
}

void oj_scope_name_known(const oj_scope *scope) {
    for (const struct oj_known_path *file = scope->known_paths; file; file = file->next) {
        if (!file->is_implied) continue;
        fputs("Using the known failures in ", stdout);
        oj_put_escaped(stdout, file->path, OJ_FOR_TERMINAL);
        putchar('\n');
    }
}

static bool spares_inputs(const void *context, const char *path, oj_error *error) {
    const oj_scope *scope = context;
    oj_arena arena = {0};
    bool is_input = oj_suite_reads(&scope->suite, path);
    for (const struct oj_known_path *file = scope->known_paths; file; file = file->next)
        is_input |= oj_same_file(file->path, path);
    for (size_t i = 0; i < scope->options->backends.count; i++) {
        oj_backend_spec spec;
        oj_backend_spec_parse(&arena, scope->options->backends.items[i], &spec, &(oj_error){""});
        is_input |= (strpbrk(spec.name, "./") && oj_same_file(spec.name, path)) ||
                    (spec.module && oj_same_file(spec.module, path));
    }
    oj_arena_free(&arena);
    return is_input ? oj_refuse_input(path, error) : oj_spares_files(scope->options->known, path, error);
}

static bool allows_replacing(const void *context, const char *path, oj_error *error) {
    const oj_scope *scope = context;
    return spares_inputs(scope, path, error) &&
           (!scope->keeps_files ||
            oj_fail(error, "%s exists and differs; name another file, or give --force", path));
}

bool oj_scope_check_outputs(oj_scope *scope, const oj_scope_options *options, const char *const *paths,
                            int count, oj_error *error) {
    scope->options = options;
    return oj_check_outputs(paths, count, &(oj_replace_rule){spares_inputs, scope}, error);
}

/* A suite's known failures lie in its folder. Those of the shipped one apply to its subfolders too. */
static bool load_known_beside(oj_scope *scope, const char *path, const char *shipped, oj_error *error) {
    char real[PATH_MAX];
    if (!realpath(path, real)) return true;
    bool is_folder = access(oj_format(&scope->arena, "%s/.", real), F_OK) == 0;
    bool inside = strncmp(real, shipped, strlen(shipped)) == 0 && real[strlen(shipped)] == '/';
    if (!is_folder) *strrchr(real, '/') = '\0';
    const char *file = oj_format(&scope->arena, "%s/" OJ_KNOWN_FAILURES_FILE, inside ? shipped : real);
    bool exists = access(file, F_OK) == 0;
    scope->part_of_suite |= inside || (exists && !is_folder);
    return !exists || oj_scope_imply_known(scope, file, error);
}

/* What a filter matches depends on the backends' names and variants. Shards cannot wait for those,
 * which may differ from machine to machine. */
static bool is_narrowed_later(const oj_scope *scope, const oj_scope_options *options) {
    return options->filters.count && scope->suite.count && !scope->selection.shard_count;
}

static bool has_checks(const void *context, const oj_case *c, oj_arena *scratch) {
    const oj_scope *scope = context;
    size_t count;
    oj_session_targets(&scope->session, c, scratch, &count);
    return count > 0 || oj_expects_check(scope, c, scratch);
}

static bool narrow_plan(oj_scope *scope, oj_error *error) {
    oj_selection exact = scope->selection;
    exact.has_checks = has_checks;
    exact.context = scope;
    oj_plan_free(&scope->plan);
    return oj_plan_make(&scope->plan, &scope->suite, &exact, error);
}

bool oj_scope_define(oj_scope *scope, const oj_scope_options *options, oj_error *error) {
    return scope->suite.ops ||
           oj_suite_define(&scope->suite, options->defines.items, options->defines.count, error);
}

/* A backend may have kernels for definitions that this run lacks, but a misspelt name would never be judged.
 */
static bool check_listed_ops(oj_scope *scope, const oj_pool *pool, oj_error *error) {
    bool has_known = false;
    const char *unknown = NULL, *closest = NULL;
    for (int i = 0; i < pool->listed_count && !closest && OJ_ALL_FAMILIES; i++) {
        const char *name = pool->variants[i].op;
        bool is_known = name[strlen(name) - 1] == *OJ_ANY_DEFINITION || oj_suite_has_op(&scope->suite, name);
        has_known |= is_known;
        if (is_known) continue;
        oj_op_table all = oj_table_flatten(scope->suite.ops, &scope->arena);
        closest = oj_closest_word(name, oj_table_names(&all, &scope->arena));
        unknown = name;
    }
    if (!unknown) return true;
    oj_error_set(
        error, "backend %s lists %s, which is no operator; %s", pool->profile.name, oj_quoted(unknown).text,
        closest ? oj_format(&scope->arena, "did you mean \"%s\"? Or else give its definition with --define",
                            closest)
                : "see `opjudge list ops`, or give its definition with --define");
    if (closest || !has_known) return false;
    fprintf(stderr, "opjudge: not judged: %s\n", error->text);
    return true;
}

static bool open_session(oj_scope *scope, const oj_scope_options *options, oj_error *error) {
    oj_session *session = &scope->session;
    bool ok = oj_scope_define(scope, options, error) &&
              oj_session_open(session, options->backends.items, options->backends.count, error);
    for (size_t i = 0; i < session->backend_count && ok; i++)
        ok = check_listed_ops(scope, &session->backends[i].pool, error);
    return ok;
}

bool oj_scope_plan(oj_scope *scope, const oj_scope_options *options, oj_words paths, oj_error *error) {
    const char *shipped = oj_format(&scope->arena, "%s/cases", oj_locate()->data);
    if (paths.count == 0) paths = (oj_words){&shipped, 1};
    scope->selection =
        (oj_selection){.filter = options->filters.count == 1 ? options->filters.items[0] : NULL,
                       .large = options->large,
                       .memory = options->memory ? options->memory : oj_default_memory()};
    if (!parse_shard(options->shard, &scope->selection, error) || !oj_scope_define(scope, options, error))
        return false;
    for (size_t i = 0; i < paths.count; i++)
        if (!oj_suite_load(&scope->suite, paths.items[i], error) ||
            !load_known_beside(scope, paths.items[i], shipped, error))
            return false;
    oj_selection first = scope->selection;
    if (is_narrowed_later(scope, options)) first.memory = 0;
    if (!oj_plan_make(&scope->plan, &scope->suite, &first, error)) return false;
    for (size_t i = 1; i < options->filters.count; i++) /* a report names only the first */
        scope->plan.fingerprint = oj_random_key(scope->plan.fingerprint, options->filters.items[i]);
    return true;
}

/* To the workers and to `repro`'s writer: see python/opjudge/preloading.py. */
static void pass_on_preloads(oj_scope *scope, oj_words modules) {
    oj_text lines = {0};
    for (size_t i = 0; i < modules.count; i++) oj_text_add(&lines, "%s\n", modules.items[i]);
    if (modules.count) setenv("OPJUDGE_PRELOAD", oj_text_finish(&lines, &scope->arena), 1);
}

bool oj_scope_start(oj_scope *scope, const oj_scope_options *options, oj_error *error) {
    for (size_t i = 0; i < options->known.count; i++)
        if (!load_known(scope, options->known.items[i], false, error)) return false;
    scope->options = options;
    scope->rule = (oj_replace_rule){allows_replacing, scope};
    oj_spawn_mode mode = options->in_process          ? OJ_IN_PROCESS
                         : options->timed_seconds > 0 ? OJ_ALONE
                                                      : OJ_AMONG_OTHERS;
    int64_t jobs = mode != OJ_AMONG_OTHERS ? 1 : options->jobs ? options->jobs : oj_core_count();
    int64_t per_device = options->gpu_workers ? options->gpu_workers : DEFAULT_GPU_WORKERS;
    oj_set_thread_budget((int)oj_min(options->jobs, MOST_JOBS));
    oj_session *session = &scope->session;
    session->settings =
        (oj_settings){.seed = options->seed,
                      .terse = options->terse,
                      .limits = {.jobs = (int)oj_min(jobs, MOST_JOBS),
                                 .per_device = (int)oj_min(per_device, MOST_JOBS),
                                 .timeout = options->timeout ? options->timeout : OJ_DEFAULT_TIMEOUT,
                                 .mode = mode},
                      .dump = options->dump,
                      .rule = &scope->rule,
                      .timed_seconds = options->timed_seconds,
                      .unjudged = options->unjudged};
    /* Memory that is kept for the next check counts against no check, so it is a small part of the budget. */
    size_t spare = (options->memory ? options->memory : oj_default_memory()) / 8;
    oj_blocks_keep(spare < MOST_RECYCLED ? spare : MOST_RECYCLED);
    session->settings.limits.kept_bytes = spare / (size_t)session->settings.limits.jobs;
    const char **repeat = OJ_NEW(&scope->arena, const char *, options->preloads.count + 3);
    session->repeat_options = repeat;
    if (options->memory > oj_default_memory())
        *repeat++ = oj_format(&scope->arena, "--memory=%zu", options->memory);
    for (size_t i = 0; i < options->preloads.count; i++)
        *repeat++ = oj_format(&scope->arena, "--preload=%s", options->preloads.items[i]);
    pass_on_preloads(scope, options->preloads);
    if (options->in_process) *repeat = "--in-process";
    session->known = &scope->known;
    session->defines = options->defines.items;
    session->define_count = options->defines.count;
    session->filters = options->filters.items;
    session->filter_count = options->filters.count;
    oj_adopt_orphans();
    if (!options->in_process) oj_catch_interrupts();
    return oj_parse_probes(options->probes.items, options->probes.count, &session->settings.probes, error) &&
           (!options->dump || oj_make_folder(options->dump, error)) && open_session(scope, options, error) &&
           (!is_narrowed_later(scope, options) || narrow_plan(scope, error));
}

void oj_scope_close(oj_scope *scope) {
    oj_session_close(&scope->session);
    oj_known_free(&scope->known);
    oj_plan_free(&scope->plan);
    oj_suite_free(&scope->suite);
    oj_arena_free(&scope->arena);
}

int oj_failure_status(void) {
    return oj_interruption() ? 128 + oj_interruption() : OJ_EXIT_USAGE;
}
