/* A trial's call as JSON, with what a probe changed in it. --dump writes it beside the tensors. */
#ifndef OJ_HARNESS_CHECK_CALL_TEXT_H
#define OJ_HARNESS_CHECK_CALL_TEXT_H

#include "harness/check/trial.h"

const char *oj_call_text(oj_arena *arena, const oj_trial *trial, const oj_finding *finding);

#endif
