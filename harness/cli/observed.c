#include "harness/cli/observed.h"

#include "base/text.h"
#include "reports/wording.h"

#include <stdlib.h>

/* `capture` and `watch` label results by the backend that made them, with a dash for its colon. */
static const char *backend_of(oj_arena *arena, const oj_result *result) {
    char *label = oj_copy_text(arena, strchr(result->backend, ':') + 1), *dash = strchr(label, '-');
    if (dash) *dash = ':';
    return dash ? label : "BACKEND";
}

static void explain(const char *command, const char *path, const oj_result *result, const char *rest,
                    oj_arena *arena, oj_error *error) {
    oj_text text = {0};
    oj_text_add(&text, "%s was observed elsewhere, and cannot be run again\n", result->id);
    oj_add_details(&text, result, 2, 1);
    oj_text_add(&text, "Name the backend that computed it, with --preload for a module that it needs:\n");
    oj_text_add(&text, "  opjudge %s %s", command, *path == '-' ? "./" : "");
    oj_text_add_shell_word(&text, path);
    oj_text_add(&text, " --backend ");
    oj_text_add_shell_word(&text, backend_of(arena, result));
    oj_error_set(error, "%s%s", oj_text_finish(&text, arena), rest);
}

void oj_point_past_observed(const char *command, const oj_scope_options *options, oj_words paths,
                            const char *rest, oj_error *error) {
    oj_scope scope = {0};
    oj_scope_options own = {.backends = {&(const char *){OJ_OBSERVED}, 1},
                            .filters = options->filters,
                            .defines = options->defines,
                            .memory = options->memory,
                            .large = options->large,
                            .terse = true};
    oj_error ignored;
    bool goes_on =
        paths.count && oj_scope_plan(&scope, &own, paths, &ignored) && oj_scope_start(&scope, &own, &ignored);
    for (size_t i = 0; goes_on && i < scope.plan.count; i++) {
        oj_arena arena = {0};
        oj_recipe recipe = oj_item_recipe(&scope.plan.items[i]);
        oj_case c;
        oj_results results;
        goes_on = recipe.make(recipe.context, recipe.number, &arena, &c, &ignored) &&
                  oj_session_check(&scope.session, &c, NULL, &arena, &results, &ignored);
        for (size_t r = 0; goes_on && r < results.count; r++) {
            goes_on = !results.items[r].findings;
            if (!goes_on) explain(command, c.path, &results.items[r], rest, &arena, error);
        }
        oj_arena_free(&arena);
    }
    oj_scope_close(&scope);
}
