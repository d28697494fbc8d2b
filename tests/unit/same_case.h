/* What it means for a case to survive being written and read: for the unit tests and the fuzz target. */
#ifndef OJ_TESTS_UNIT_SAME_CASE_H
#define OJ_TESTS_UNIT_SAME_CASE_H

#include "harness/case/case.h"

/* Null, or the first thing that differs between two cases, each under its own run's seed. */
const char *oj_case_difference(const oj_case *a, uint64_t a_seed, const oj_case *b, uint64_t b_seed);

#endif
