#include "harness/cli/options.h"

#include <string.h>

enum { LINE_WIDTH = 100, COMMAND_COLUMN = 12, OPTION_COLUMN = 24 };

void oj_print_wrapped(FILE *out, const char *text, int at, int indent) {
    if (at > 0 && at + 2 > indent) {
        fputc('\n', out);
        at = 0;
    }
    while (*text) {
        int gap = (int)strspn(text, " "), word = (int)strcspn(text + gap, " \n");
        if (*text == '\n' || (at > indent && at + gap + word > LINE_WIDTH)) {
            fputc('\n', out);
            text += *text == '\n' ? 1 : gap;
            at = 0;
            continue;
        }
        at += fprintf(out, "%*s%.*s", at < indent ? indent - at : 0, "", gap + word, text);
        text += gap + word;
    }
    if (at > 0) fputc('\n', out);
}

void oj_print_overview(FILE *out) {
    fputs("opjudge decides whether a tensor operator's kernel is right.\n\n"
          "Usage: opjudge COMMAND [OPTION...] [ARGUMENT...]\n"
          "       opjudge COMMAND --help\n"
          "       opjudge --version\n\nCommands:\n",
          out);
    for (const oj_command *const *command = oj_commands; *command; command++)
        if ((*command)->summary)
            oj_print_wrapped(out, (*command)->summary, fprintf(out, "  %s", (*command)->name),
                             COMMAND_COLUMN);
    fputs("\nExit status: 0, nothing wrong; 1, a finding; 2, bad usage or input, or nothing could be "
          "checked.\n",
          out);
}

void oj_print_help(FILE *out, const oj_command *command) {
    fprintf(out, "Usage: opjudge %s%s%s%s\n\n", command->name, command->options ? " [OPTION...]" : "",
            command->arguments ? " " : "", command->arguments ? command->arguments : "");
    const char *description = command->description ? command->description : command->summary;
    if (description) oj_print_wrapped(out, description, 0, 0);
    if (command->options) fputs("\nOptions:\n", out);
    for (const oj_option *option = command->options; option && option->name; option++) {
        int at = fprintf(out, "  --%s", option->name);
        if (option->value) at += fprintf(out, " %s", option->value);
        oj_print_wrapped(out, option->help, at, OPTION_COLUMN);
    }
}
