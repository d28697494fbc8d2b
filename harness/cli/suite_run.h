/* What `run` and `bench` share: from the options to the reports and the exit status. */
#ifndef OJ_HARNESS_CLI_SUITE_RUN_H
#define OJ_HARNESS_CLI_SUITE_RUN_H

#include "harness/cli/scope.h"

typedef struct oj_run_options {
    oj_scope_options scope;
    oj_report_paths reports;
    bool strict, fail_fast;
    bool no_ceiling; /* of a timed run */
} oj_run_options;

/* clang-format off */
#define OJ_RUN_ROW(name, value, kind, member, help) {name, value, kind, offsetof(oj_run_options, member), help}
#define OJ_STRICT_ROW OJ_RUN_ROW("strict", NULL, OJ_OPTION_FLAG, strict, \
    "Stale known failures fail too.")
#define OJ_REPORT_ROWS \
    OJ_RUN_ROW("json", "FILE", OJ_OPTION_REPORT, reports.json, "Write the report as JSON."), \
    OJ_RUN_ROW("junit", "FILE", OJ_OPTION_REPORT, reports.junit, "Write it as JUnit XML."), \
    OJ_RUN_ROW("html", "FILE", OJ_OPTION_REPORT, reports.html, "Write it as one web page.")
/* clang-format on */

/* Returns the exit status. */
int oj_run_suite(const oj_run_options *options, oj_words paths, oj_error *error);

#endif
