/* A timed call's duration, bytes and operations. */
#ifndef OJ_HARNESS_CHECK_TIMING_H
#define OJ_HARNESS_CHECK_TIMING_H

#include "harness/check/trial.h"

/* Adds the phase that the trial has just run. */
void oj_add_timing(const oj_trial *trial, oj_phase phase, oj_timing *timing);

#endif
