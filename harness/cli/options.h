/* Reading a command line by a command's table, and describing that table. */
#ifndef OJ_HARNESS_CLI_OPTIONS_H
#define OJ_HARNESS_CLI_OPTIONS_H

#include "harness/cli/cli.h"

#include <stdio.h>

/* Every command, in the order of the help, ending with null. */
extern const oj_command *const oj_commands[];

typedef struct oj_invocation {
    void *options; /* the command's own struct */
    oj_words arguments;
    bool wants_help;
} oj_invocation;

/* `words` are those after the command's name, ending with null. */
bool oj_parse_options(const oj_command *command, char **words, oj_arena *arena, oj_invocation *out,
                      oj_error *error);

/* Fills lines from `indent` to the margin, starting at column `at`. A newline in the text is kept,
 * and so are the spaces that follow it. */
void oj_print_wrapped(FILE *out, const char *text, int at, int indent);

void oj_print_overview(FILE *out);
void oj_print_help(FILE *out, const oj_command *command);

/* For a list that started empty, and has grown only by this. */
void oj_append_word(oj_arena *arena, oj_words *words, const char *word);

#endif
