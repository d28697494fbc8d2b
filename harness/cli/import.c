/* `import` needs ONNX, so the user's interpreter takes the process over. */
#include "harness/cli/python.h"

#include "base/locate.h"
#include "harness/cli/options.h"

typedef struct import_options {
    const char *out;
    bool tensors;
    oj_words sizes;
} import_options;

static const oj_option import_table[] = {
    {"out", "DIR", OJ_OPTION_PATH, offsetof(import_options, out), "Where the cases go; default: imported."},
    {"tensors", NULL, OJ_OPTION_FLAG, offsetof(import_options, tensors),
     "Run the model in ONNX Runtime, keep its results as observed, and narrow a finding to the "
     "fewest nodes."},
    {"size", "NAME=N", OJ_OPTION_LIST, offsetof(import_options, sizes),
     "A size that the model leaves open; default: 1."},
    {0},
};

static int import(oj_arena *arena, const void *options, oj_words arguments, oj_error *error) {
    if (!arguments.count) {
        oj_error_set(error, "import needs an ONNX model, or a folder of them");
        return OJ_EXIT_USAGE;
    }
    oj_words words = {0}, given = oj_spell_options(arena, import_table, options, arguments);
    oj_append_word(arena, &words, oj_locate()->program);
    for (size_t i = 0; i < given.count; i++) oj_append_word(arena, &words, given.items[i]);
    oj_become_python(arena, "import_onnx.py", words, error);
    return OJ_EXIT_USAGE;
}

const oj_command oj_command_import = {
    .name = "import",
    .arguments = "PATH...",
    .summary = "Write ONNX models and their nodes as cases",
    .description =
        "Writes a case file for each distinct node and one for the whole model, and lists the nodes "
        "that it cannot express. A folder is searched for models. The inputs and expected results "
        "in a test_data_set folder beside a model.onnx go into its cases.",
    .options = import_table,
    .options_size = sizeof(import_options),
    .run = import,
};
