#ifndef OJ_OPS_ARANGE_H
#define OJ_OPS_ARANGE_H

#include "ops/op.h"

enum { OJ_ARANGE_START, OJ_ARANGE_END, OJ_ARANGE_STEP, OJ_ARANGE_DTYPE };

#endif
