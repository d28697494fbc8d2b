/* Runs a phase of a trial, judges what it gave, and records the findings. */
#ifndef OJ_HARNESS_CHECK_EXAMINE_H
#define OJ_HARNESS_CHECK_EXAMINE_H

#include "harness/check/trial.h"

/* Each returns false after a fault, or when the check is aborted. */
bool oj_examine_support(oj_trial *trial);

/* Results with the same bits as those of `first`, a trial of the same data, are not judged again.
 * `first` may be null. */
bool oj_examine(oj_trial *trial, oj_phase phase, const oj_trial *first);

/* The second half of that, for a phase that has run. */
bool oj_examine_results(oj_trial *trial, oj_phase phase, const oj_trial *first);

/* A trial like that one, before it has run. */
oj_trial oj_trial_again(const oj_trial *trial, oj_arena *arena);

/* Adds a finding to the result. False where it only repeats an earlier one, under which it is filed. */
bool oj_record(oj_trial *trial, oj_finding *finding);

#endif
