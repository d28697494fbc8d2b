#include "harness/worker/float_mode.h"

#include <fenv.h>
#include <float.h>
#include <stdio.h>

/* By experiment, since C has no query for it. It catches a mode that flushes results or operands. */
static bool flushes_subnormals(void) {
    volatile float smallest = FLT_MIN, half = smallest / 2;
    return half * 2 == 0;
}

oj_short_text oj_float_mode(void) {
    int rounding = fegetround();
    const char *direction = rounding == FE_UPWARD       ? ", rounding upward"
                            : rounding == FE_DOWNWARD   ? ", rounding downward"
                            : rounding == FE_TOWARDZERO ? ", rounding toward zero"
                                                        : "";
    const char *other = fegetexcept() > 0 ? ", trapping" : flushes_subnormals() ? ", flush-to-zero" : "";
    oj_short_text mode = {OJ_DEFAULT_FLOAT_MODE};
    if (*other)
        snprintf(mode.text, sizeof mode.text, "%s%s", other + 2, direction);
    else if (*direction)
        snprintf(mode.text, sizeof mode.text, "%s", direction + 2);
    return mode;
}
