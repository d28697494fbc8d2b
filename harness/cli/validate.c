#include "harness/cli/scope.h"
#include "ops/draw.h"
#include "reports/escape.h"

#include <inttypes.h>

enum { DRAWN_ELEMENTS = 1 << 24 };

typedef struct validate_options {
    bool forbidden;
    oj_words defines;
} validate_options;

static void list_forbidden(const oj_source *source) {
    for (int64_t combination = 0; combination < oj_combination_count(source); combination++) {
        oj_arena scratch = {0};
        oj_case c;
        oj_error reason;
        if (oj_resolve(source, combination, &scratch, &c, &reason) == OJ_FORBIDDEN) {
            oj_put_escaped(stdout, reason.text, OJ_FOR_TERMINAL);
            putchar('\n');
        }
        oj_arena_free(&scratch);
    }
}

/* With no case to resolve, drawn calls show whether the steps' shapes can agree. */
static bool check_definitions(const oj_op_table *defined, oj_error *error) {
    bool ok = true;
    for (int i = 0; i < defined->count && ok; i++) {
        oj_arena scratch = {0};
        oj_problem p;
        ok = oj_draw_problem(&p, &scratch, defined->ops[i], OJ_F32, DRAWN_ELEMENTS, &(oj_draw){0}, error) ||
             oj_fail_in(error, "no drawn call of %s is valid, so give it a case; the last one",
                        defined->ops[i]->name);
        oj_arena_free(&scratch);
    }
    if (ok) printf("valid: %d operator%s\n", defined->count, defined->count == 1 ? "" : "s");
    return ok;
}

static bool check_suite(oj_suite *suite, oj_words paths, const validate_options *options, oj_error *error) {
    if (!oj_suite_define(suite, options->defines.items, options->defines.count, error)) return false;
    for (size_t i = 0; i < paths.count; i++)
        if (!oj_suite_load(suite, paths.items[i], error)) return false;
    oj_op_table defined = oj_suite_own_ops(suite, &suite->arena);
    if (suite->count == 0 && defined.count > 0) return check_definitions(&defined, error);
    if (suite->count == 0)
        return oj_fail(error, paths.count ? "these files hold no case" : "expected case files or folders");
    oj_plan plan;
    if (!oj_plan_make(&plan, suite, &(oj_selection){.large = true}, error)) return false;
    for (size_t i = 0; i < suite->count && options->forbidden; i++) list_forbidden(suite->sources[i]);
    printf("valid: %zu case%s, %zu combination%s", suite->count, suite->count == 1 ? "" : "s", plan.count,
           plan.count == 1 ? "" : "s");
    if (plan.forbidden > 0)
        printf(", and %" PRId64 " left out as forbidden%s", plan.forbidden,
               options->forbidden ? "" : " (--forbidden says why)");
    putchar('\n');
    oj_plan_free(&plan);
    return true;
}

static int validate(oj_arena *arena, const void *options, oj_words arguments, oj_error *error) {
    (void)arena;
    oj_suite suite = {0};
    bool is_valid = check_suite(&suite, arguments, options, error);
    oj_suite_free(&suite);
    return is_valid ? OJ_EXIT_OK : OJ_EXIT_USAGE;
}

const oj_command oj_command_validate = {
    .name = "validate",
    .arguments = "PATH...",
    .summary = "Check case files without running them",
    .description = "Reads case files, or the folders that hold them, and resolves every combination of every "
                   "case, those tagged large included. No backend is started. The first mistake is reported "
                   "with its file, line and column.",
    .options =
        (const oj_option[]){
            {"forbidden", NULL, OJ_OPTION_FLAG, offsetof(validate_options, forbidden),
             "List each combination that is left out, with the reason."},
            {"define", "FILE", OJ_OPTION_PATHS, offsetof(validate_options, defines), OJ_DEFINE_HELP},
            {0},
        },
    .options_size = sizeof(validate_options),
    .run = validate,
};
