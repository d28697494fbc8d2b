/* The commands that print the operators' definitions: `describe`, `manual` and `schema`. */
#include "base/json.h"
#include "harness/case/shipped.h"
#include "harness/case/write.h"
#include "harness/cli/options.h"
#include "harness/cli/scope.h"
#include "harness/manual/manual.h"
#include "ops/definition.h"

enum { TEXT_COLUMN = 21 };

static void print_entry(oj_arena *arena, const char *name, const char *doc, const char *notes) {
    const char *text = doc && *notes ? oj_format(arena, "%s (%s)", doc, notes) : doc ? doc : notes;
    oj_print_wrapped(stdout, text, printf("  %s", name), TEXT_COLUMN);
}

static void print_tensors(oj_arena *arena, const char *title, const oj_arg_def *defs, bool is_input) {
    if (defs->name) printf("\n%s:\n", title);
    for (const oj_arg_def *def = defs; def->name; def++)
        print_entry(arena, def->name, def->doc, oj_arg_traits(arena, def, is_input));
}

static void print_operator(oj_arena *arena, const oj_op *op) {
    oj_print_wrapped(
        stdout,
        oj_format(arena, "%s: %s%s%s", op->name, op->summary, op->doc ? "\n\n" : "", op->doc ? op->doc : ""),
        0, 0);
    print_tensors(arena, "Inputs", op->inputs, true);
    print_tensors(arena, "Results", op->outputs, false);
    if (op->attrs[0].name) printf("\nAttributes:\n");
    for (const oj_attr_def *def = op->attrs; def->name; def++)
        print_entry(arena, def->name, def->doc,
                    oj_format(arena, "%s; %s%s", oj_attr_values(arena, def),
                              def->flags & OJ_REQUIRED ? "" : "default ", oj_attr_default(def)));
    if (op->definition) printf("\nDefinition:\n%s\n", op->definition->text);
}

static const oj_op *find_operator(oj_arena *arena, const oj_op_table *table, const char *name,
                                  oj_error *error) {
    oj_op_table all = oj_table_flatten(table, arena);
    const char **names = oj_table_names(&all, arena);
    int position = oj_find_word(name, names);
    if (position >= 0) return all.ops[position];
    const char *closest = oj_closest_word(name, names);
    oj_error_set(error, "unknown operator %s; %s", oj_quoted(name).text,
                 closest ? oj_format(arena, "did you mean \"%s\"?", closest) : "see `opjudge list ops`");
    return NULL;
}

typedef struct describe_options {
    bool example;
    oj_words defines;
} describe_options;

static bool describe_operator(oj_arena *arena, const oj_op *op, bool only_example, oj_error *error) {
    oj_case example;
    if (!only_example) print_operator(arena, op);
    if (!oj_example_case(arena, op, &example))
        return !only_example || oj_fail(error, "%s has no example", op->name);
    if (!only_example) printf("\nExample:\n");
    fputs(oj_case_text(arena, &example, &(oj_write_options){.keep_fills = true}), stdout);
    return true;
}

static int describe(oj_arena *arena, const void *parsed, oj_words arguments, oj_error *error) {
    const describe_options *options = parsed;
    oj_suite suite = {0};
    bool ok = (arguments.count == 1 || oj_fail(error, "expected one operator; see `opjudge list ops`")) &&
              oj_suite_define(&suite, options->defines.items, options->defines.count, error);
    const oj_op *op = ok ? find_operator(arena, suite.ops, arguments.items[0], error) : NULL;
    ok = op && describe_operator(arena, op, options->example, error);
    oj_suite_free(&suite);
    return ok ? OJ_EXIT_OK : OJ_EXIT_USAGE;
}

const oj_command oj_command_describe = {
    .name = "describe",
    .arguments = "OP",
    .summary = "Print an operator's definition and an example case",
    .description =
        "Prints what an operator computes, its inputs, results and attributes in the order in which "
        "a backend receives them, and a case to start from.",
    .options =
        (const oj_option[]){
            {"example", NULL, OJ_OPTION_FLAG, offsetof(describe_options, example),
             "Print only the case, to be saved as a file."},
            {"define", "FILE", OJ_OPTION_PATHS, offsetof(describe_options, defines), OJ_DEFINE_HELP},
            {0},
        },
    .options_size = sizeof(describe_options),
    .run = describe,
};

static int print_whole(void (*print)(FILE *out, const oj_op_table *ops), oj_arena *arena, oj_words arguments,
                       oj_error *error) {
    const oj_op_table *shipped;
    if (!oj_shipped_operators(&shipped, error)) return OJ_EXIT_USAGE;
    if (arguments.count > 0) {
        oj_error_set(error, "found %s, expected no argument", oj_quoted(arguments.items[0]).text);
        return OJ_EXIT_USAGE;
    }
    oj_op_table all = oj_table_flatten(shipped, arena);
    print(stdout, &all);
    return OJ_EXIT_OK;
}

static int manual(oj_arena *arena, const void *options, oj_words arguments, oj_error *error) {
    (void)options;
    return print_whole(oj_print_manual, arena, arguments, error);
}

static int schema(oj_arena *arena, const void *options, oj_words arguments, oj_error *error) {
    (void)options;
    return print_whole(oj_print_schema, arena, arguments, error);
}

const oj_command oj_command_manual = {
    .name = "manual",
    .summary = "Print the manual of all operators, in Markdown",
    .run = manual,
};

const oj_command oj_command_schema = {
    .name = "schema",
    .summary = "Print the JSON Schema of case files",
    .description =
        "Prints the JSON Schema of case files, for completion and hints in an editor. It describes "
        "the plain spelling; `validate` also takes the others, and checks shapes.",
    .run = schema,
};
