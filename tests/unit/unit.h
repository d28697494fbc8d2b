/* Each test file defines this, and main.c runs it. */
#ifndef OJ_TESTS_UNIT_UNIT_H
#define OJ_TESTS_UNIT_UNIT_H

#include <check.h>

void oj_add_tests(TCase *tests);

#endif
