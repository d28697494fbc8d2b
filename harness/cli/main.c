#include "harness/cli/options.h"

#include "base/locate.h"
#include "base/text.h"
#include "config.h"
#include "harness/cli/outputs.h"
#include "harness/worker/children.h"
#include "reports/escape.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

/* A row for each `const oj_command oj_command_NAME`, in the order of the help. */
/* clang-format off */
#define COMMANDS(X) \
    X(run) \
    X(check) \
    X(watch) \
    X(list) \
    X(bench) \
    X(fuzz) \
    X(shrink) \
    X(selftest) \
    X(repro) \
    X(capture) \
    X(import) \
    X(describe) \
    X(validate) \
    X(merge) \
    X(known) \
    X(manual) \
    X(schema) \
    X(completion) \
    X(man) \
    X(worker) \
    X(rewrite) \
    /* end */
/* clang-format on */

#define DECLARE(name) extern const oj_command oj_command_##name;
COMMANDS(DECLARE)

#define ADDRESS(name) &oj_command_##name,
const oj_command *const oj_commands[] = {COMMANDS(ADDRESS) NULL};

static const oj_command *find_command(const char *name, oj_error *error) {
    const char *names[OJ_LENGTH(oj_commands)] = {0};
    int shown = 0;
    for (const oj_command *const *command = oj_commands; *command; command++) {
        if (strcmp((*command)->name, name) == 0) return *command;
        if ((*command)->summary) names[shown++] = (*command)->name;
    }
    const char *closest = oj_closest_word(name, names);
    if (closest)
        oj_error_set(error, "there is no command \"%s\"; did you mean \"%s\"?", name, closest);
    else
        oj_error_set(error, "there is no command \"%s\"; see `opjudge --help`", name);
    return NULL;
}

static int dispatch(char **words, oj_arena *arena, oj_error *error) {
    if (!words[0]) {
        oj_print_overview(stderr);
        return OJ_EXIT_USAGE;
    }
    if (strcmp(words[0], "--version") == 0) {
        puts("opjudge " OJ_VERSION);
        return OJ_EXIT_OK;
    }
    bool help =
        strcmp(words[0], "--help") == 0 || strcmp(words[0], "-h") == 0 || strcmp(words[0], "help") == 0;
    if (help && !words[1]) {
        oj_print_overview(stdout);
        return OJ_EXIT_OK;
    }
    const oj_command *command = find_command(words[help], error);
    oj_invocation call = {.wants_help = true};
    if (!command) return OJ_EXIT_USAGE;
    bool parsed = help || oj_parse_options(command, words + 1, arena, &call, error);
    if (!call.wants_help) oj_discard_earlier_reports(command, words + 1);
    if (!parsed) return OJ_EXIT_USAGE;
    if (!call.wants_help) return command->run(arena, call.options, call.arguments, error);
    oj_print_help(stdout, command);
    return OJ_EXIT_OK;
}

/* A handler, unlike SIG_IGN, is not passed on to the programs that this one starts. */
static void carry_on(int signal_number) {
    (void)signal_number;
}

static void leave_without_memory(size_t bytes) {
    fprintf(stderr, "opjudge: out of memory (asked for %zu bytes); try a lower --memory or --jobs\n", bytes);
    _exit(OJ_EXIT_USAGE);
}

int main(int argc, char **argv) {
    /* A write beyond `ulimit -f` then fails as one to a full disk does. */
    sigaction(SIGXFSZ, &(struct sigaction){.sa_handler = carry_on}, NULL);
    oj_set_last_resort(leave_without_memory);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): this is how the kernel passes the name. */
    const char *started_as = (const char *)getauxval(AT_EXECFN);
    oj_set_program_path(access("/proc/self/exe", F_OK) == 0 ? "/proc/self/exe" : started_as);
    oj_arena arena = {0};
    oj_error error = {""};
    int status = dispatch(argv + (argc > 0), &arena, &error);
    oj_end_descendants();
    errno = EIO;
    if ((fflush(stdout) != 0 || ferror(stdout)) && status != OJ_EXIT_USAGE) {
        oj_error_set(&error, "cannot write to standard output: %s", strerror(errno));
        status = OJ_EXIT_USAGE;
    }
    if (error.text[0]) {
        fputs("opjudge: ", stderr);
        oj_put_escaped(stderr, error.text, OJ_FOR_TERMINAL_LINES);
        fputc('\n', stderr);
    }
    oj_arena_free(&arena);
    return status;
}
