/* Products along an axis: prod keeps the last of those that cumprod gives. */
#ifndef OJ_OPS_PRODUCT_H
#define OJ_OPS_PRODUCT_H

#include "ops/axes.h"

enum { OJ_PROD, OJ_CUMPROD }; /* tags */

#endif
