/* Further runs of a check, each with one thing changed. docs/faults.md says what each finds. */
#ifndef OJ_HARNESS_CHECK_PROBES_H
#define OJ_HARNESS_CHECK_PROBES_H

#include "harness/check/trial.h"

/* `first` is the step's first run, whose forward phase gave its results. */
void oj_run_probes(oj_trial *first, oj_call_data *call_data);

/* The call with small integers in its factors, addends and upstream gradient. Null where the
 * operator marks no factor. */
oj_oracle *oj_small_integers(oj_call_data *call_data, uint64_t seed, oj_home home);

/* The call with each tensor repeated along one axis, and in `layouts`, by slot, the strides of 0
 * that say so. Null where no tensor has two elements. */
oj_oracle *oj_broadcast_data(oj_call_data *call_data, oj_check *check, oj_layout *layouts);

/* The call with other floating inputs, in an arena that is empty and its own. Null where there are none,
 * or none on which the reference stays finite. */
oj_oracle *oj_redrawn_values(const oj_trial *first, oj_arena *arena);

/* Compares <y, grad.y> with <x, grad.x>. False where no input scales the result. */
bool oj_probe_adjoint(oj_trial *first);

#endif
