/* What keeps a command from destroying a file, and from leaving a report that is not its own. */
#ifndef OJ_HARNESS_CLI_OUTPUTS_H
#define OJ_HARNESS_CLI_OUTPUTS_H

#include "harness/cli/cli.h"
#include "reports/output.h"

/* Removes the reports of an earlier run from where this command line will write its own, so that none
 * outlasts a run that fails or is killed. It reads the bare words, since they may not parse. */
void oj_discard_earlier_reports(const oj_command *command, char **words);

/* Fails if the path leads to one of these files. */
bool oj_spares_files(oj_words inputs, const char *output, oj_error *error);

/* Always false. */
bool oj_refuse_input(const char *output, oj_error *error);

/* Finds out before the work whether each path, null ones apart, can be written, is no other of them, and
 * is allowed by the rule. */
bool oj_check_outputs(const char *const *paths, int count, const oj_replace_rule *rule, oj_error *error);

#define OJ_REPORT_PATHS(reports) \
    ((const char *const[]){(reports)->json, (reports)->junit, (reports)->html}), 3

#endif
