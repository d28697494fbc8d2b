/* Runs a defined operator as one call of the backend for each step of its graph. Intermediate tensors lie
 * in the saved state, and their gradients in the workspace, so every guard sees them. */
#ifndef OJ_HARNESS_WORKER_STEPS_H
#define OJ_HARNESS_WORKER_STEPS_H

#include "harness/worker/call.h"

/* In place of a backend's hooks, for the first member of an oj_whole_call whose problem has a graph. */
oj_status oj_steps_supported(const oj_call *call, oj_support *support);
oj_status oj_steps_run(const oj_call *call);

/* Sets `steps` and what goes with them, for a backend that runs the graph itself. */
void oj_steps_list(oj_arena *arena, oj_whole_call *w);

#endif
