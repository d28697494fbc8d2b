/* Puts into words what went wrong in a trial. */
#ifndef OJ_HARNESS_CHECK_FAULTS_H
#define OJ_HARNESS_CHECK_FAULTS_H

#include "harness/check/trial.h"

OJ_PRINTF(4, 5)
oj_finding *oj_new_fault(const oj_trial *trial, oj_fault kind, oj_phase phase, const char *format, ...);

/* Marks the check as aborted, and returns a finding that stands for that. */
oj_finding *oj_abort(oj_check *check);

/* Null where the worker answered and all is well, or declined a query. */
oj_finding *oj_fault_of_ending(oj_trial *trial, const oj_request *request, oj_ending ending);

/* From what the worker's reply says of its death, but for the stack. */
oj_finding *oj_fault_of_crash(const oj_trial *trial, const oj_request *request);

oj_finding *oj_fault_of_breach(oj_trial *trial, oj_phase phase, int slot, const oj_guarded *tensor,
                               const oj_breach *breach);

/* "[1, 0, 2]" for a position in row-major order. */
oj_short_text oj_index_text(const oj_desc *desc, int64_t i);

#endif
