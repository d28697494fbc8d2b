/* The most bytes and f32 operations a second that the built-in backends reach on this machine. */
#ifndef OJ_HARNESS_CLI_CEILING_H
#define OJ_HARNESS_CLI_CEILING_H

#include "harness/cli/scope.h"

/* Measures the ceilings of the host and of the devices, as far as the session's backends use them,
 * adds them to the report's environment, and sets each timing's share. */
bool oj_apply_ceilings(const oj_session *session, oj_report *report, oj_error *error);

#endif
