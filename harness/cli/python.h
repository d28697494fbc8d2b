/* Commands that need a framework go on in the user's interpreter. */
#ifndef OJ_HARNESS_CLI_PYTHON_H
#define OJ_HARNESS_CLI_PYTHON_H

#include "harness/cli/cli.h"

/* Replaces this process by a script of python/. Returns only where that fails. */
void oj_become_python(oj_arena *arena, const char *script, oj_words arguments, oj_error *error);

/* The options that were given, each as one word `--name=value`, then `--` and the arguments. */
oj_words oj_spell_options(oj_arena *arena, const oj_option *table, const void *parsed, oj_words arguments);

#endif
