/* `capture` and `import` need PyTorch or ONNX, so the user's interpreter takes the process over. */
#include "harness/cli/python.h"

#include "base/locate.h"

typedef struct record_options {
    const char *out;
    bool tensors;
    oj_words sizes;
} record_options;

static int hand_over(oj_arena *arena, const char *command, const record_options *options,
                     const char *default_out, oj_words arguments, oj_error *error) {
    enum { FIXED_WORDS = 5 };
    const char **words = OJ_NEW(arena, const char *, FIXED_WORDS + options->sizes.count + arguments.count);
    size_t count = 0;
    words[count++] = oj_locate()->program;
    words[count++] = command;
    words[count++] = oj_format(arena, "--out=%s", options->out ? options->out : default_out);
    if (options->tensors) words[count++] = "--tensors";
    for (size_t i = 0; i < options->sizes.count; i++)
        words[count++] = oj_format(arena, "--size=%s", options->sizes.items[i]);
    words[count++] = "--";
    for (size_t i = 0; i < arguments.count; i++) words[count++] = arguments.items[i];
    oj_become_python(arena, "record.py", (oj_words){words, count}, error);
    return OJ_EXIT_USAGE;
}

static int capture(oj_arena *arena, const void *options, oj_words arguments, oj_error *error) {
    if (arguments.count) return hand_over(arena, "capture", options, "captured", arguments, error);
    oj_error_set(error, "capture needs a Python script");
    return OJ_EXIT_USAGE;
}

const oj_command oj_command_capture = {
    .name = "capture",
    .arguments = "SCRIPT [ARGUMENT...]",
    .summary = "Run a PyTorch script and write its calls as cases",
    .description =
        "Runs the script in the interpreter that OPJUDGE_PYTHON names, writes a case file for each "
        "distinct call of an operator that opjudge has, and lists the other calls. Options go "
        "before the script, and what follows it is the script's own.",
    .options =
        (const oj_option[]){
            {"out", "DIR", OJ_OPTION_PATH, offsetof(record_options, out),
             "Where the cases go; default: captured."},
            {"tensors", NULL, OJ_OPTION_FLAG, offsetof(record_options, tensors),
             "Keep each call's real inputs, and its results and gradients as observed."},
            {0},
        },
    .options_size = sizeof(record_options),
    .passes_rest = true,
    .run = capture,
};
