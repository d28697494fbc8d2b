/* Planted bugs and their fates, on standard output and as JSON. */
#ifndef OJ_HARNESS_SELFTEST_SHOW_H
#define OJ_HARNESS_SELFTEST_SHOW_H

#include "harness/selftest/bugs.h"

/* The bug as the table has it. */
void oj_show_bug(const oj_bug *bug);

/* One line for a bug that was caught or skipped, and more for any other. */
void oj_show_fate(const oj_bug *bug);

/* Why bugs were skipped, and how many met each fate. */
void oj_show_fate_totals(const oj_bugs *bugs, double seconds);

bool oj_write_fates(const oj_bugs *bugs, uint64_t seed, const char *path, oj_error *error);

#endif
