/* The command line. A subcommand is one file that defines an oj_command, and a row in main.c.
 * The help text, the man page and the shell completion all come from these tables. */
#ifndef OJ_HARNESS_CLI_CLI_H
#define OJ_HARNESS_CLI_CLI_H

#include "base/arena.h"

#include <stdint.h>

enum { OJ_EXIT_OK = 0, OJ_EXIT_FINDING = 1, OJ_EXIT_USAGE = 2 };

typedef enum oj_option_kind {
    OJ_OPTION_FLAG,    /* bool */
    OJ_OPTION_TEXT,    /* const char *; given twice is an error */
    OJ_OPTION_PATH,    /* the same, completed as a file name */
    OJ_OPTION_REPORT,  /* the same, for a report: one that an earlier run left there is removed */
    OJ_OPTION_LIST,    /* oj_words: split at commas, and may be repeated */
    OJ_OPTION_PATHS,   /* oj_words: may be repeated */
    OJ_OPTION_COUNT,   /* int64_t, from 1 */
    OJ_OPTION_SEED,    /* uint64_t */
    OJ_OPTION_SECONDS, /* double, above 0 */
    OJ_OPTION_BYTES,   /* size_t, with an optional K, M, G or T (powers of 1024) */
} oj_option_kind;

typedef struct oj_words {
    const char **items;
    size_t count;
} oj_words;

typedef struct oj_option {
    const char *name;  /* without the dashes */
    const char *value; /* its placeholder in the help; null for a flag */
    oj_option_kind kind;
    size_t offset; /* in the command's own struct of options, which starts as zeros */
    const char *help;
} oj_option;

typedef struct oj_command {
    const char *name;
    const char *arguments; /* "[PATH...]" */
    const char *summary;   /* null hides the command */
    const char *description;
    const oj_option *options; /* ends with {0}; may be null */
    size_t options_size;
    bool passes_rest; /* what follows the first argument is not read as options */
    /* Returns the exit status. A message left in `error` is printed for it. */
    int (*run)(oj_arena *arena, const void *options, oj_words arguments, oj_error *error);
} oj_command;

/* From now on SIGINT and SIGTERM wind the run down. */
void oj_catch_interrupts(void);

#endif
