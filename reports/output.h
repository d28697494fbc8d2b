/* A file that is replaced whole or not at all. */
#ifndef OJ_REPORTS_OUTPUT_H
#define OJ_REPORTS_OUTPUT_H

#include "base/error.h"

#include <stdio.h>

/* `put` writes the contents and need not look for errors. A device, a pipe or standard output is
 * written in place, and a symbolic link is followed. A null path is standard output. */
bool oj_write_file(const char *path, void (*put)(FILE *out, const void *contents), const void *contents,
                   oj_error *error);

/* Says whether a file that exists, and differs from what is to be written, may be replaced. */
typedef struct oj_replace_rule {
    bool (*allows)(const void *context, const char *path, oj_error *error);
    const void *context;
} oj_replace_rule;

/* The same under a rule. A null one allows all. */
bool oj_write_file_under(const oj_replace_rule *rule, const char *path,
                         void (*put)(FILE *out, const void *contents), const void *contents, oj_error *error);

/* Whether the two paths lead to one regular file, or will once it is written. */
bool oj_same_file(const char *a, const char *b);

/* Finds out before a run whether a file could be written there. */
bool oj_check_writable(const char *path, oj_error *error);

#endif
