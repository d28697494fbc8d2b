/* A dying worker's last words: the signal, the address, and a stack with function names. */
#ifndef OJ_HARNESS_WORKER_CRASH_H
#define OJ_HARNESS_WORKER_CRASH_H

#include "harness/worker/fences.h"

/* Takes over the fatal signals. Call it again after code that may have installed its own handlers. */
void oj_report_crashes(const oj_fences *fences);

#endif
