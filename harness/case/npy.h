/* NumPy's .npy files: versions 1 to 3, either order and either byte order.
 *
 * NumPy has no bf16 or fp8: those are written as float32, and also read as ml_dtypes writes them. Packed
 * values are written as bytes. Integer types that opjudge lacks are read as the next wider one. */
#ifndef OJ_HARNESS_CASE_NPY_H
#define OJ_HARNESS_CASE_NPY_H

#include "harness/case/npy_header.h"
#include "reports/output.h"

/* A file that is in memory. The array lies in the arena or within `bytes`. */
bool oj_npy_parse(const void *bytes, size_t size, oj_arena *arena, oj_array *array, oj_error *error);

/* The same for the data alone, whose size has been checked. */
bool oj_npy_decode(const unsigned char *data, const oj_npy_header *header, oj_arena *arena, oj_array *array,
                   oj_error *error);

/* For the formats that hold several arrays: the position of `key` among names that end with null, or
 * without a key that of the only one. Else -1. */
int oj_choose_key(const char *const *keys, const char *key, oj_error *error);

/* The file appears whole or not at all. */
bool oj_npy_write(const char *path, const oj_array *array, const oj_replace_rule *rule, oj_error *error);

#endif
