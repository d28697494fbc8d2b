/* The definitions that come with opjudge. They are compiled in, so that the library needs no file. */
#ifndef OJ_HARNESS_CASE_SHIPPED_H
#define OJ_HARNESS_CASE_SHIPPED_H

#include "ops/table.h"

/* Those, laid over the primitives. They are read once, and last as long as the process. */
bool oj_shipped_operators(const oj_op_table **table, oj_error *error);

#endif
