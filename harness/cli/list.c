#include "harness/cli/scope.h"
#include "harness/worker/interrupt.h"
#include "reports/escape.h"

static const oj_option options[] = {OJ_BACKEND_ROW, OJ_FILTER_ROW, OJ_LARGE_ROW, OJ_SHARD_ROW,
                                    OJ_MEMORY_ROW,  OJ_DEFINE_ROW, {0}};

static void print_line(const char *lead, const char *text) {
    fputs(lead, stdout);
    oj_put_escaped(stdout, text, OJ_FOR_TERMINAL);
    putchar('\n');
}

static void list_ops(oj_arena *arena, const oj_op_table *table) {
    oj_op_table all = oj_table_flatten(table, arena);
    for (int i = 0; i < all.count; i++)
        print_line("", oj_format(arena, "%-20s %s", all.ops[i]->name, all.ops[i]->summary));
}

static bool same_variants(const oj_variants *a, const oj_variants *b) {
    bool same = a->count == b->count;
    for (int i = 0; same && i < a->count; i++) same = strcmp(a->names[i], b->names[i]) == 0;
    return same;
}

/* One line for each distinct list, with the operators that have it unless all do. */
static void list_variants(oj_arena *arena, const oj_pool *pool) {
    const oj_variants *by_op = pool->variants;
    for (int op = 0; op < pool->listed_count; op++) {
        oj_text line = {0};
        int first = -1, sharing = 0;
        for (int other = 0; other < pool->listed_count; other++) {
            if (!same_variants(&by_op[op], &by_op[other])) continue;
            if (sharing++ == 0) first = other;
            oj_text_add(&line, "%s%s", sharing > 1 ? ", " : " of ",
                        strcmp(by_op[other].op, OJ_ANY_DEFINITION) == 0 ? "defined operators"
                                                                        : by_op[other].op);
        }
        const char *owners = oj_text_finish(&line, arena);
        if (first != op || (by_op[op].count == 1 && !*by_op[op].names[0])) continue;
        oj_text_add(&line, "variants%s:", sharing == pool->listed_count ? "" : owners);
        for (int i = 0; i < by_op[op].count; i++)
            oj_text_add(&line, "%s %s", i == by_op[op].usual_count ? "; on request:" : "",
                        *by_op[op].names[i] ? by_op[op].names[i] : "default");
        print_line("    ", oj_text_finish(&line, arena));
    }
}

static void list_backends(oj_arena *arena, const oj_session *session) {
    for (size_t i = 0; i < session->backend_count; i++) {
        const oj_session_backend *b = &session->backends[i];
        if (b->not_run) {
            print_line("", oj_format(arena, "%s: cannot run here: %s", b->pool.spec.name, b->not_run));
            continue;
        }
        print_line("", b->pool.profile.name);
        char *versions = oj_copy_text(arena, b->pool.versions);
        for (const char *line; (line = strsep(&versions, "\n"));)
            if (*line) print_line("    ", line);
        list_variants(arena, &b->pool);
    }
    if (!session->named)
        puts(OJ_OBSERVED
             "\n    the results that case files record\n"
             "By name: FRAMEWORK:DEVICE (`opjudge list backends --backend torch:cpu` tries one), or the path "
             "of a .so or .py file.");
}

static bool list_checks(const oj_scope *scope, oj_error *error) {
    size_t total = 0;
    for (size_t i = 0; i < scope->plan.count && !oj_interruption(); i++) {
        oj_arena arena = {0};
        oj_case c;
        size_t count = 0;
        const oj_item *item = &scope->plan.items[i];
        bool ok = oj_resolve(item->source, item->combination, &arena, &c, error) == OJ_RESOLVED;
        const oj_target *targets = ok ? oj_session_targets(&scope->session, &c, &arena, &count) : NULL;
        for (size_t k = 0; k < count; k++) print_line("", targets[k].id);
        total += count;
        oj_arena_free(&arena);
        if (!ok) return false;
    }
    return total || scope->selection.shard_count || oj_fail(error, "no check matches");
}

static int list(oj_arena *arena, const void *parsed, oj_words words, oj_error *error) {
    const char *what = words.count ? words.items[0] : "";
    bool ops = strcmp(what, "ops") == 0, backends = strcmp(what, "backends") == 0, ok = true;
    oj_scope scope = {0};
    if (strcmp(what, "checks") == 0) {
        ok = oj_scope_plan(&scope, parsed, (oj_words){words.items + 1, words.count - 1}, error) &&
             oj_scope_start(&scope, parsed, error) && list_checks(&scope, error);
    } else if (words.count != 1 || !(ops || backends)) {
        ok = oj_fail(error, "list takes ops, backends, or checks and optional paths");
    } else if (ops) {
        if ((ok = oj_scope_define(&scope, parsed, error))) list_ops(arena, scope.suite.ops);
    } else if ((ok = oj_scope_start(&scope, parsed, error))) {
        list_backends(arena, &scope.session);
    }
    oj_scope_close(&scope);
    return ok && !oj_interruption() ? OJ_EXIT_OK : oj_failure_status();
}

const oj_command oj_command_list = {
    .name = "list",
    .arguments = "ops | backends | checks [PATH...]",
    .summary = "Print the operators, the backends, or the checks of a run",
    .description =
        "`list backends` starts each backend, and prints its versions and variants or why it cannot run.",
    .options = options,
    .options_size = sizeof(oj_scope_options),
    .run = list,
};
