/* One combination as a case file of its own, which reads back to the same call and the same values. */
#ifndef OJ_HARNESS_CASE_WRITE_H
#define OJ_HARNESS_CASE_WRITE_H

#include "base/text.h"
#include "harness/case/case.h"
#include "reports/output.h"

typedef struct oj_write_options {
    const char *name; /* default: the case's */
    uint64_t seed;    /* the run's, which random values depend on */
    /* Random fills stay fills, which suits large tensors, but the file then needs the same --seed.
     * This has no effect under a new name, on which their values depend too. */
    bool keep_fills;
    const oj_replace_rule *rule; /* or null */
} oj_write_options;

/* Small tensors are written inline, and others as STEM.TENSOR.npy beside the file. Constant fills
 * and ramps stay as they are. */
bool oj_case_write(const char *path, const oj_case *c, const oj_write_options *options, oj_error *error);

/* The same with every value inline, so that an i64 beyond 2^53 is rounded. */
const char *oj_case_text(oj_arena *arena, const oj_case *c, const oj_write_options *options);

/* As a case file spells it. */
void oj_add_attr_value(oj_text *text, const oj_attr *attr);

#endif
