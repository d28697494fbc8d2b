/* Observed results cannot be run again, which `shrink` and `repro` need. */
#ifndef OJ_HARNESS_CLI_OBSERVED_H
#define OJ_HARNESS_CLI_OBSERVED_H

#include "harness/cli/scope.h"

/* If the cases hold observed results with a finding, replaces the error by its worst element and the
 * command that goes on from there. `rest` ends that command. */
void oj_point_past_observed(const char *command, const oj_scope_options *options, oj_words paths,
                            const char *rest, oj_error *error);

#endif
