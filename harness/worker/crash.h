/* A dying worker's last words: the signal, the address, and a stack with function names. */
#ifndef OJ_HARNESS_WORKER_CRASH_H
#define OJ_HARNESS_WORKER_CRASH_H

#include "harness/worker/fences.h"

#include <signal.h>

/* Takes over the fatal signals. Call it again after code that may have installed its own handlers. */
void oj_report_crashes(const oj_fences *fences);

/* For a signal handler, with its arguments. The stack becomes the reply's text. */
void oj_describe_signal(oj_reply *reply, const oj_fences *fences, const siginfo_t *info);
void oj_describe_stack(oj_reply *reply, const void *context, bool demangling);

#endif
