/* The part of the case writer that writes a tensor. */
#ifndef OJ_HARNESS_CASE_WRITE_TENSOR_H
#define OJ_HARNESS_CASE_WRITE_TENSOR_H

#include "harness/case/write.h"

typedef struct oj_writer {
    const oj_case *c;
    const char *stem; /* the case file's path without ".json"; null keeps all values inline */
    uint64_t seed;
    bool keep_fills, in_observed;
    int file_count;
    oj_text text;
    oj_arena *arena;
    const oj_replace_rule *rule;
    oj_error *error;
} oj_writer;

/* Adds `"NAME": {...}`. What the reader would take from `implied`, a dtype or a fill, is left out. */
bool oj_write_tensor(oj_writer *w, const oj_tensor_spec *spec, const oj_tensor_spec *implied);

/* Whether the tensor need not be written at all. */
bool oj_is_implied(const oj_writer *w, const oj_tensor_spec *spec, const oj_tensor_spec *implied);

#endif
