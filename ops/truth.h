#ifndef OJ_OPS_TRUTH_H
#define OJ_OPS_TRUTH_H

#include "ops/axes.h"

/* The tags: the truth of one element that decides y. */
enum { OJ_ALL, OJ_ANY };

#endif
