/* One axis of interpolate as a banded matrix, for the built-in kernels, which tabulate it. Taps
 * beyond the border are merged into the border's, so each row and each column is one run. */
#ifndef OJ_KERNELS_INTERPOLATE_WEIGHTS_H
#define OJ_KERNELS_INTERPOLATE_WEIGHTS_H

#include "kernels/portable.h"
#include "ops/interpolate.h"

/* The indices from `first` up to, and without, `end`. */
typedef struct oj_band {
    int64_t first, end;
} oj_band;

/* Where pixel `o` of y lies in x, counted from the first pixel's centre. */
OJ_PORTABLE double oj_resize_position(const oj_resized_axis *a, int64_t o) {
    double half = a->align_corners ? 0 : 0.5;
    return ((double)o + half) * a->in_steps / a->out_steps - half;
}

OJ_PORTABLE double oj_resize_stretch(const oj_resized_axis *a) {
    return a->antialias && a->in_steps > a->out_steps ? a->in_steps / a->out_steps : 1;
}

/* How far the linear or the cubic kernel reaches to each side. */
OJ_PORTABLE double oj_resize_reach(const oj_resized_axis *a) {
    return (a->filter == OJ_FILTER_CUBIC ? 2 : 1) * oj_resize_stretch(a);
}

/* The pixels of x that pixel `o` of y reads. */
OJ_PORTABLE oj_band oj_resize_sources(const oj_resized_axis *a, int64_t o) {
    double first, end, size = (double)a->in;
    if (a->filter == OJ_FILTER_LINEAR || a->filter == OJ_FILTER_CUBIC) {
        double position = oj_resize_position(a, o);
        first = floor(position - oj_resize_reach(a)) + 1;
        end = ceil(position + oj_resize_reach(a));
    } else {
        first = floor(((double)o + (a->filter == OJ_FILTER_NEAREST_EXACT ? 0.5 : 0)) * a->in_steps /
                      a->out_steps);
        end = a->filter == OJ_FILTER_AREA ? ceil((double)(o + 1) * a->in_steps / a->out_steps) : first + 1;
    }
    oj_band band = {(int64_t)(first < 0      ? 0
                              : first < size ? first
                                             : size - 1),
                    (int64_t)(end < size ? end : size)};
    return band;
}

/* No pixel of y reads more. */
OJ_PORTABLE int64_t oj_resize_most_sources(const oj_resized_axis *a) {
    if (a->filter == OJ_FILTER_NEAREST || a->filter == OJ_FILTER_NEAREST_EXACT) return 1;
    double most = ceil(a->filter == OJ_FILTER_AREA ? a->in_steps / a->out_steps : 2 * oj_resize_reach(a)) + 1;
    return most < (double)a->in ? (int64_t)most : a->in;
}

OJ_PORTABLE double oj_resize_kernel(const oj_resized_axis *a, double distance) {
    double d = fabs(distance), A = a->antialias ? -0.5 : -0.75;
    if (a->filter == OJ_FILTER_LINEAR) return d < 1 ? 1 - d : 0;
    return d < 1 ? 1 + d * d * ((A + 2) * d - (A + 3)) : d < 2 ? A * (((d - 5) * d + 8) * d - 4) : 0;
}

/* The weight of pixel `i` among the sources of a pixel at `position`, before their sum divides it. */
OJ_PORTABLE double oj_resize_weight(const oj_resized_axis *a, double position, int64_t i) {
    if (a->filter != OJ_FILTER_LINEAR && a->filter != OJ_FILTER_CUBIC) return 1;
    if (a->antialias) return oj_resize_kernel(a, (position - (double)i) / oj_resize_stretch(a));
    double weight = 0;
    for (int64_t tap = i == 0 ? -2 : i; tap <= (i == a->in - 1 ? i + 2 : i); tap++)
        weight += oj_resize_kernel(a, position - (double)tap);
    return weight;
}

OJ_PORTABLE double oj_resize_weight_sum(const oj_resized_axis *a, double position, oj_band sources) {
    if (a->filter == OJ_FILTER_AREA) return (double)(sources.end - sources.first);
    if (!a->antialias) return 1;
    double sum = 0;
    for (int64_t i = sources.first; i < sources.end; i++) sum += oj_resize_weight(a, position, i);
    return sum;
}

#endif
