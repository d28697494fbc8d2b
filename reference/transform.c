#include "reference/transform.h"

/* The most that Winograd's F(4x4, 3x3) magnifies its own roundings, and a rounding of the transformed
 * factors for tensor cores. Fourier's transform loses less. */
static const double TRANSFORM_GAIN = 256, FACTOR_GAIN = 192;

/* The sums of the transformed products may be subnormal too, and the way back magnifies their roundings. */
static const double F16_UNDERFLOW = 0x1p-20, UNDERFLOW_DEVIATIONS = 16;

static double unit_of(const oj_rounding *how) {
    if (oj_is_half(how->storage) && (how->declared & OJ_TRUNCATES)) return oj_half_ulp(how->storage, 1);
    return how->factor_u > 0 ? 0x1p-11 : 0;
}

static oj_plane_survey survey_of(const oj_ref *ref, oj_transformed t, double smallest) {
    const int64_t count = oj_count(&t.tensor->desc), size = t.plane_size;
    oj_plane_summary *planes =
        unit_of(ref->how) > 0 && count > 0 ? OJ_NEW(ref->scratch, oj_plane_summary, count / size) : NULL;
    oj_plane_tally all = {0};
    for (int64_t start = 0; start < count; start += size) {
        oj_plane_tally own = {0};
        for (int64_t first = start; first < start + size; first += OJ_NEIGHBOURS)
            own = oj_joined_tallies(own, oj_tally_of_neighbours(t.tensor, first, start + size, smallest));
        if (planes) planes[start / size] = oj_summary_of(own, oj_value_at(t.tensor, start), size);
        all = oj_joined_tallies(all, own);
    }
    return (oj_plane_survey){all.largest, all.sum / (double)oj_max(count, 1), planes};
}

/* A transform mixes the elements of a tile or of a plane, so each result has a share in the errors of
 * all. Those of the tensors' means add up over the terms, and the rest add like noise. */
oj_transform oj_transform_from(const oj_rounding *how, oj_plane_survey data, oj_plane_survey filters,
                               int64_t terms) {
    double n = (double)terms,
           scale = sqrt(n) * data.largest * filters.largest + n * fabs(data.mean) * fabs(filters.mean);
    if (!(TRANSFORM_GAIN * scale <= how->huge)) return (oj_transform){INFINITY};
    oj_transform t = {.own = TRANSFORM_GAIN * how->u * scale, .unit = unit_of(how)};
    double smallest = filters.largest > 0 ? oj_smallest_filter(how) : 0;
    t.radius = t.own + FACTOR_GAIN * t.unit * (scale + sqrt(n) * data.largest * smallest);
    if (t.unit == 0 || scale == 0) return t;
    t.underflow = how->storage == OJ_F16 ? F16_UNDERFLOW : 0;
    t.radius += UNDERFLOW_DEVIATIONS * t.underflow;
    t.data = data.planes;
    t.filters = filters.planes;
    return t;
}

oj_transform oj_transform_of(const oj_ref *ref, oj_transformed data, oj_transformed filters, int64_t terms) {
    if (!(ref->how->declared & OJ_TRANSFORM)) return (oj_transform){0};
    return oj_transform_from(ref->how, survey_of(ref, data, 0),
                             survey_of(ref, filters, oj_smallest_filter(ref->how)), terms);
}
