/* The kernels of the backend `planted_half` round where fast half-precision kernels do. Their bugs are a few
 * roundings large, or show only at a model's sizes. */
#ifndef OJ_PLANTED_HOST_HALF_H
#define OJ_PLANTED_HOST_HALF_H

#include "planted/host/host.h"

extern const oj_kernel oj_planted_flash[], oj_planted_rows[];

/* A value as the half type holds it, where it fits. */
static inline float oj_in_half(const oj_args *args, double value) {
    double held = oj_round_to(args->p->dtype, value);
    return (float)(isinf(held) ? value : held);
}

static inline float oj_in_half_if(const oj_args *args, bool narrow, double value) {
    return narrow ? oj_in_half(args, value) : (float)value;
}

/* Staging rounds a result to the nearest, unless it has been cut first. */
static inline float oj_cut_if(const oj_args *args, bool truncates, float value) {
    double step = truncates && isfinite(value) ? oj_ulp(args->p->dtype, value) : 0;
    return step > 0 ? (float)(trunc(value / step) * step) : value;
}

#endif
