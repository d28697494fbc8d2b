/* NumPy's .npy files: versions 1 to 3, either order and either byte order.
 *
 * NumPy has no bf16, so that is written as float32. Integer types that opjudge lacks are read as the
 * next wider one. */
#ifndef OJ_HARNESS_CASE_NPY_H
#define OJ_HARNESS_CASE_NPY_H

#include "base/array.h"
#include "reports/output.h"

/* A large file that needs no conversion is mapped, read-only, and costs no memory until it is used. */
typedef struct oj_npy {
    oj_array array;
    void *mapping;
    size_t mapped_bytes;
} oj_npy;

/* The array lasts until the file is closed or the arena is freed. A failure leaves nothing to close. */
bool oj_npy_open(oj_npy *file, const char *path, oj_arena *arena, oj_error *error);
void oj_npy_close(oj_npy *file);

/* A file that is in memory. The array lies in the arena or within `bytes`. */
bool oj_npy_parse(const void *bytes, size_t size, oj_arena *arena, oj_array *array, oj_error *error);

/* The file appears whole or not at all. */
bool oj_npy_write(const char *path, const oj_array *array, const oj_replace_rule *rule, oj_error *error);

#endif
