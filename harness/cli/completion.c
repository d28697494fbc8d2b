/* `opjudge completion`: the script for bash, which the build writes from the tables of the commands. */
#include "harness/cli/options.h"

#include <string.h>

/* A placeholder such as "all|none|A,B" offers its words in lower case. */
static void put_choices(const char *placeholder) {
    if (!placeholder || !strchr(placeholder, '|')) return;
    for (const char *word = placeholder; *word;) {
        size_t length = strcspn(word, "|[] ");
        if (*word >= 'a' && *word <= 'z') printf(" %.*s", (int)length, word);
        word += length + (word[length] != '\0');
    }
}

static bool takes_path(const oj_option *option) {
    return option->kind == OJ_OPTION_PATH || option->kind == OJ_OPTION_REPORT ||
           option->kind == OJ_OPTION_PATHS;
}

static void put_command(const oj_command *command) {
    for (const oj_option *option = command->options; option && option->name; option++) {
        if (option->kind == OJ_OPTION_FLAG) continue;
        printf("    '%s --%s') ", command->name, option->name);
        if (takes_path(option)) {
            puts("return ;;");
            continue;
        }
        /* A list may name files too: a backend can be one. */
        printf("%swords='", option->kind == OJ_OPTION_LIST ? "" : "compopt +o default 2>/dev/null; ");
        put_choices(option->value);
        puts("' ;;");
    }
    printf("    '%s '*) options='--help", command->name);
    for (const oj_option *option = command->options; option && option->name; option++)
        printf(" --%s", option->name);
    fputs("' words='", stdout);
    put_choices(command->arguments);
    puts("' ;;");
}

static int print_completion(oj_arena *arena, const void *options, oj_words arguments, oj_error *error) {
    (void)arena, (void)options, (void)arguments, (void)error;
    fputs("# shellcheck shell=bash\n_opjudge() {\n"
          "    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}\n"
          "    local command=${COMP_WORDS[1]} options='' words=''\n"
          "    ((COMP_CWORD > 1)) || command=''\n"
          "    case \"$command $previous\" in\n"
          "    ' '*) options='--help --version' words='",
          stdout);
    for (const oj_command *const *command = oj_commands; *command; command++)
        if ((*command)->summary) printf(" %s", (*command)->name);
    puts("' ;;");
    for (const oj_command *const *command = oj_commands; *command; command++)
        if ((*command)->summary) put_command(*command);
    puts("    esac\n"
         "    [[ $current != -* ]] || words=$options\n"
         "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$current\")\n"
         "}\ncomplete -o default -F _opjudge opjudge");
    return OJ_EXIT_OK;
}

const oj_command oj_command_completion = {.name = "completion", .run = print_completion};
