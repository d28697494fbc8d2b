/* Conversions to and from narrow and packed dtypes. */
#ifndef OJ_CPU_CODES_H
#define OJ_CPU_CODES_H

#include "kernels/codes.h"

oj_status oj_cpu_convert(oj_conversion conversion);

#endif
