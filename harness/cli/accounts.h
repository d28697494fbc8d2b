/* After a run: whether it judged all that the command line asked for, and all that an earlier run did. */
#ifndef OJ_HARNESS_CLI_ACCOUNTS_H
#define OJ_HARNESS_CLI_ACCOUNTS_H

#include "harness/cli/scope.h"

/* Sets the report's `asked`: each filter, label and variant, and each named backend. */
void oj_account_for_options(const oj_scope *scope, oj_report *report);

/* Sets the report's `lost`: the recorded checks of the plan's combinations that the options take. */
void oj_account_for_coverage(const oj_scope *scope, oj_report *report);

/* Whether the options take a recorded check of this combination. */
bool oj_expects_check(const oj_scope *scope, const oj_case *c, oj_arena *scratch);

#endif
