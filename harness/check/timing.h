/* Times a step that has just been judged. */
#ifndef OJ_HARNESS_CHECK_TIMING_H
#define OJ_HARNESS_CHECK_TIMING_H

#include "harness/check/trial.h"

/* Adds the step's times, bytes and operations to `timing`. False after a fault, which it records. */
bool oj_time_step(const oj_trial *judged, oj_timing *timing);

#endif
