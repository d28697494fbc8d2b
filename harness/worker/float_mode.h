/* The floating-point mode of a thread, which a module may change as it loads or in a call. */
#ifndef OJ_HARNESS_WORKER_FLOAT_MODE_H
#define OJ_HARNESS_WORKER_FLOAT_MODE_H

#include "base/text.h"

/* How the calling thread's mode departs from IEEE 754's default, as "flush-to-zero"; else "default". */
oj_short_text oj_float_mode(void);

#define OJ_DEFAULT_FLOAT_MODE "default"

#endif
