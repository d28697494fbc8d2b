/* Shows on standard error how far a long reference has come. */
#ifndef OJ_HARNESS_CHECK_PROGRESS_H
#define OJ_HARNESS_CHECK_PROGRESS_H

#include "ops/op.h"

/* An oj_progress_fn. */
void oj_show_progress(const oj_problem *p, bool backward, double share, double seconds);

#endif
