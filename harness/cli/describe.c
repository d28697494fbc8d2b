/* The commands that print the operators' definitions: `describe`, `manual` and `schema`. */
#include "base/json.h"
#include "harness/case/write.h"
#include "harness/cli/options.h"
#include "harness/manual/manual.h"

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
    oj_print_wrapped(stdout, oj_format(arena, "%s: %s\n\n%s", op->name, op->summary, op->doc ? op->doc : ""),
                     0, 0);
    print_tensors(arena, "Inputs", op->inputs, true);
    print_tensors(arena, "Results", op->outputs, false);
    if (op->attrs[0].name) printf("\nAttributes:\n");
    for (const oj_attr_def *def = op->attrs; def->name; def++)
        print_entry(arena, def->name, def->doc,
                    oj_format(arena, "%s; %s%s", oj_attr_values(arena, def),
                              def->flags & OJ_REQUIRED ? "" : "default ", oj_attr_default(def)));
}

static const oj_op *find_operator(oj_arena *arena, const char *name, oj_error *error) {
    const char **names = OJ_NEW(arena, const char *, oj_op_count() + 1);
    for (int i = 0; i < oj_op_count(); i++) names[i] = oj_op_at(i)->name;
    int position = oj_find_word(name, names);
    if (position >= 0) return oj_op_at(position);
    const char *closest = oj_closest_word(name, names);
    oj_error_set(error, "unknown operator %s; %s", oj_quoted(name).text,
                 closest ? oj_format(arena, "did you mean \"%s\"?", closest) : "see `opjudge list ops`");
    return NULL;
}

typedef struct describe_options {
    bool example;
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

static int describe(oj_arena *arena, const void *options, oj_words arguments, oj_error *error) {
    const oj_op *op = arguments.count == 1 ? find_operator(arena, arguments.items[0], error) : NULL;
    if (arguments.count != 1) oj_error_set(error, "expected one operator; see `opjudge list ops`");
    bool only_example = ((const describe_options *)options)->example;
    return op && describe_operator(arena, op, only_example, error) ? OJ_EXIT_OK : OJ_EXIT_USAGE;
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
            {0},
        },
    .options_size = sizeof(describe_options),
    .run = describe,
};

static int print_whole(void (*print)(FILE *out), oj_words arguments, oj_error *error) {
    if (arguments.count > 0) {
        oj_error_set(error, "found %s, expected no argument", oj_quoted(arguments.items[0]).text);
        return OJ_EXIT_USAGE;
    }
    print(stdout);
    return OJ_EXIT_OK;
}

static int manual(oj_arena *arena, const void *options, oj_words arguments, oj_error *error) {
    (void)arena, (void)options;
    return print_whole(oj_print_manual, arguments, error);
}

static int schema(oj_arena *arena, const void *options, oj_words arguments, oj_error *error) {
    (void)arena, (void)options;
    return print_whole(oj_print_schema, arguments, error);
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
