/* `opjudge man`: the manual page, which the build writes from the tables of the commands. */
#include "harness/cli/options.h"

#include "config.h"

static void put_roff(const char *text) {
    for (const char *c = text; *c; c++) {
        bool starts_line = c == text || c[-1] == '\n';
        if (starts_line && (*c == '.' || *c == '\'')) fputs("\\&", stdout);
        if (*c == '\n' && starts_line)
            fputs(".sp\n", stdout);
        else if (*c == '\n' && c[1] && c[1] != '\n')
            fputs("\n.br\n", stdout);
        else if (*c == '-' || *c == '\\')
            fputs(*c == '-' ? "\\-" : "\\e", stdout);
        else
            putchar(*c);
    }
}

static void put_command(const oj_command *command) {
    printf(".SS opjudge %s ", command->name);
    put_roff(command->arguments ? command->arguments : "");
    putchar('\n');
    put_roff(command->description ? command->description : command->summary);
    for (const oj_option *option = command->options; option && option->name; option++) {
        fputs("\n.TP\n\\fB\\-\\-", stdout);
        put_roff(option->name);
        fputs("\\fR \\fI", stdout);
        put_roff(option->value ? option->value : "");
        fputs("\\fR\n", stdout);
        put_roff(option->help);
    }
    putchar('\n');
}

static int print_man_page(oj_arena *arena, const void *options, oj_words arguments, oj_error *error) {
    (void)arena, (void)options, (void)arguments, (void)error;
    puts(".TH OPJUDGE 1 \"\" \"opjudge " OJ_VERSION "\"\n"
         ".SH NAME\nopjudge \\- decide whether a tensor operator's kernel is right\n"
         ".SH SYNOPSIS\n.B opjudge\n.I command\n.RI [ option ...]\n.RI [ argument ...]\n"
         ".SH DESCRIPTION\n"
         "opjudge runs JSON cases on every backend and attribute combination, and judges outputs and\n"
         "gradients against a reference that carries its own error bounds. A crash, a hang or a stray write\n"
         "becomes the verdict of one check, and the run goes on.\n.PP\n"
         "Plug-ins are trusted code: a worker process contains accidents, and is not a sandbox.\n"
         ".SH COMMANDS");
    for (const oj_command *const *command = oj_commands; *command; command++)
        if ((*command)->summary) put_command(*command);
    puts(".SH EXIT STATUS\n.TP\n.B 0\nNothing is wrong.\n.TP\n.B 1\nThere is a finding that is not known.\n"
         ".TP\n.B 2\nBad usage or input, a named backend that cannot start or declines everything, no check\n"
         "ran, or a report could not be written.\n"
         ".SH ENVIRONMENT\n.TP\n.B OPJUDGE_PYTHON\nThe interpreter for Python backends. Default: python3.\n"
         ".TP\n.B OPJUDGE_ENGINE\nscalar, openblas or cuda. Default: the one that suits each call.\n"
         ".TP\n.B NO_COLOR\nTurns colour off when it is not empty.");
    return OJ_EXIT_OK;
}

const oj_command oj_command_man = {.name = "man", .run = print_man_page};
