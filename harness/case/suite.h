/* Case files, read and checked, and the combinations of their matrices. */
#ifndef OJ_HARNESS_CASE_SUITE_H
#define OJ_HARNESS_CASE_SUITE_H

#include "harness/case/case.h"
#include "ops/table.h"

enum {
    OJ_MAX_FILE_BYTES = 64 << 20,
    OJ_MAX_INLINE_VALUES = 5000000, /* in one file */
    OJ_MAX_COMBINATIONS = 1000000,
};

/* A file of this name lies among the cases, and is not one. */
#define OJ_KNOWN_FAILURES_FILE "known-failures.json"

/* One case as its file has it, matrix and all. */
typedef struct oj_source oj_source;

/* What {"given": N} stands for: see opjudge/check.h. */
typedef struct oj_given_tensors {
    const DLTensor *const *items;
    int count;
    oj_arena *arena;     /* for their copies, which need not last as long as the suite */
    bool are_safe;       /* no kernel runs in this process that could change them */
    const DLDevice *gpu; /* the one on which tensors may stay; null: that of the first that is on one */
} oj_given_tensors;

/* Starts as {0}. */
typedef struct oj_suite {
    oj_arena arena;
    oj_source **sources;
    size_t count, capacity;
    oj_given_tensors given;       /* optional */
    const oj_op_table *ops;       /* those that every file may use; see oj_suite_define */
    const char *unfinished;       /* why the recording that made these cases broke off, or null */
    struct oj_suite_files *files; /* the reader's own */
} oj_suite;

/* Sets `ops` to the built-in and the shipped operators, and those that these files define. Reading a case
 * does so, without files, unless this has been called. */
bool oj_suite_define(oj_suite *suite, const char *const *paths, size_t count, oj_error *error);

/* Every operator that a file has defined. */
oj_op_table oj_suite_own_ops(const oj_suite *suite, oj_arena *arena);

/* Whether there is an operator of that name, if only in one of the files. */
bool oj_suite_has_op(const oj_suite *suite, const char *name);

/* Adds a file, or every .json and .jsonc file under a folder, in the order of their names. */
bool oj_suite_load(oj_suite *suite, const char *path, oj_error *error);

/* Adds a file that is already in memory. `path` is for messages and for finding .npy files. */
bool oj_suite_parse(oj_suite *suite, const char *path, const void *bytes, size_t size, oj_error *error);

/* Whether the path leads to one of its case files or tensor files. */
bool oj_suite_reads(const oj_suite *suite, const char *path);

/* Of all that its files say, whatever their names, order and spacing. It reads every tensor. */
uint64_t oj_suite_digest(const oj_suite *suite);

void oj_suite_free(oj_suite *suite);

/* The size of the matrix, forbidden combinations included. */
int64_t oj_combination_count(const oj_source *source);

typedef enum oj_resolution {
    OJ_RESOLVED,
    OJ_FORBIDDEN, /* by the operator's definition; the error says why */
    OJ_MALFORMED,
} oj_resolution;

/* The case points into the arena and into the suite. Once a combination has been resolved, any
 * number of threads may resolve it again. */
oj_resolution oj_resolve(const oj_source *source, int64_t combination, oj_arena *arena, oj_case *out,
                         oj_error *error);

#endif
