/* A backend that runs in the supervisor's own process, in place of a worker. It keeps a floating-point
 * mode of its own, as it would in a worker, so that the reference never computes in that mode. */
#ifndef OJ_HARNESS_WORKER_LOCAL_H
#define OJ_HARNESS_WORKER_LOCAL_H

#include "harness/worker/catalog.h"
#include "harness/worker/fences.h"

typedef struct oj_local oj_local;

/* Null where the module does not load. Else the reply says whether it has started. */
oj_local *oj_local_start(const oj_backend_spec *spec, const oj_greeting *greeting, int memory_fd,
                         oj_reply *reply, oj_error *error);
void oj_local_stop(oj_local *local);

/* Selects the backend's device on this thread. Fails where an earlier error sticks to it. */
bool oj_local_prepare(const oj_local *local, oj_error *error);

oj_fences *oj_local_fences(oj_local *local);

/* False where the backend tried to end the process, with the status that it gave. */
bool oj_local_handle(oj_local *local, oj_request *request, oj_reply *reply, int *exit_status);

/* For a program that replaces exit() and its kin. On a thread that is in a backend's call, that call
 * ends here. Else it returns whether a backend's code is running on another thread, or loading. */
bool oj_local_catch_exit(int status);

#endif
