/* The products of reference/conv.c. The images of a batch follow each other along the filter's depth. */
#include "engine/groups.cuh"
#include "engine/put_products.cuh"
#include "engine/transform.cuh"

extern "C" {
#include "reference/conv.h"
}

namespace {

/* Returns the quotient, and leaves the rest in `n`. */
__device__ int64_t take(const oj_divisor &divisor, int64_t &n) {
    const int64_t quotient = divisor.quotient(n);
    n -= quotient * divisor.by;
    return quotient;
}

struct grid {
    oj_divisor height, width;

    __device__ oj_point point_at(int64_t i) const {
        int64_t y = take(width, i), z = take(height, y);
        return {z, y, i};
    }
};

/* The place in a plane that a tap pairs with one of the `own` places of the other tensor's. */
struct pairing {
    oj_conv c;
    bool to_image;
    grid own, taps;

    __device__ __noinline__ int64_t other(int64_t place, int64_t tap) const {
        const oj_point at = own.point_at(place), t = taps.point_at(tap);
        return to_image ? oj_position_over(&c, at, t) : oj_pixel_under(&c, at, t);
    }
};

/* A term, and a line of the filter, is a place in one of several planes. */
struct left_side {
    pairing pairs;
    const int32_t *table; /* of that: [taps, own places]; null if it would be too large */
    bool to_filter;
    oj_divisor own_places, taps;
    int64_t matrix_step, line_step, term_step;

    __device__ int64_t operator()(int64_t m, int64_t line, int64_t k) const {
        const int64_t of_line = take(to_filter ? taps : own_places, line),
                      of_term = take(to_filter ? own_places : taps, k);
        const int64_t own = to_filter ? k : line, tap = to_filter ? line : k;
        const int64_t place = table ? table[tap * own_places.by + own] : pairs.other(own, tap);
        return place < 0 ? place : m * matrix_step + of_line * line_step + of_term * term_step + place;
    }
};

left_side left_side_of(const oj_conv &c, oj_conv_direction direction, oj_scratch &kept) {
    const bool to_filter = direction == OJ_TO_FILTER, to_image = direction == OJ_TO_IMAGE;
    const pairing pairs = {c,
                           to_image,
                           to_image ? grid{c.h.image, c.w.image} : grid{c.h.response, c.w.response},
                           {c.h.taps, c.w.taps}};
    const int64_t own = to_image ? c.pixels : c.positions, plane = to_image ? c.positions : c.pixels;
    const int64_t matrix_step = (to_image ? c.filters : c.channels) * plane;
    int32_t *table = nullptr;
    if (plane <= INT32_MAX &&
        (double)c.taps * (double)own * sizeof *table <= (double)oj_gpu_now()->budget / 16) {
        table = kept.room<int32_t>(c.taps * own);
        oj_each(c.taps * own,
                [=] __device__(int64_t i) { table[i] = (int32_t)pairs.other(i % own, i / own); });
    }
    return {pairs,  table,       to_filter, own,
            c.taps, matrix_step, plane,     to_filter ? c.groups * matrix_step : plane};
}

/* The tensor is [outer, width, inner]. A group's terms start at `outer_of_a_group` times its number. */
struct right_side {
    oj_divisor groups, inner;
    int64_t width, outer_of_a_group, outer_step;

    __device__ int64_t operator()(int64_t m, int64_t column, int64_t k) const {
        const int64_t outer = groups.rest(m) * outer_of_a_group + take(inner, k) * outer_step;
        return (outer * width + column) * inner.by + k;
    }
};

void add_transform(const oj_ref *ref, const oj_conv_product &it, oj_finish *finish, oj_scratch &kept) {
    oj_scratch scratch;
    const oj_transform t =
        oj_transform_from(ref->how, oj_survey_planes(it.factors, 0, scratch),
                          oj_survey_planes(it.rows, oj_smallest_filter(ref->how), scratch), it.depth);
    finish->slack = t.radius;
    if (!t.data) return;
    const oj_plane_pairing pairing = it.pairing;
    const int64_t bands = it.stack.height / pairing.band_height, width = it.stack.width;
    double *shares = kept.room<double>(it.stack.matrices * bands * width);
    oj_each<64>(it.stack.matrices * bands * width, [=] __device__(int64_t k) {
        shares[k] = oj_share_of_band(&t, &pairing, k / width / bands, k / width % bands, k % width);
    });
    finish->shares = shares;
    finish->bands = bands;
    finish->band_height = pairing.band_height;
}

void put_product(oj_ref *ref, const oj_conv &c, oj_conv_direction direction) {
    const oj_conv_product it = oj_conv_product_of(ref, direction);
    if (!oj_wants(ref, it.result) || oj_count_of(it.stack) == 0) return;
    const bool to_filter = direction == OJ_TO_FILTER, to_image = direction == OJ_TO_IMAGE;
    oj_scratch scratch;
    const oj_elements_at<left_side> left = {*it.factors.tensor, left_side_of(c, direction, scratch)};
    const oj_elements_at<right_side> right = {
        *it.rows.tensor,
        {c.groups, it.lines.inner, it.stack.width, to_image ? c.filters : 1, to_filter ? c.groups : 1}};
    oj_product_result p = {it.result,
                           it.stack,
                           true,
                           it.depth,
                           0,
                           {left.tensor.data != nullptr, to_filter},
                           {right.tensor.data != nullptr, it.lines.inner > 1},
                           c.groups == 1,
                           oj_regularity_down(ref, right.tensor, it.lines),
                           {it.has_bias ? ref->in[OJ_CONV_BIAS] : oj_balls{}, c.groups, it.stack.width}};
    if (ref->how->declared & OJ_TRANSFORM) add_transform(ref, it, &p.finish, scratch);
    oj_put_products(ref, p, left, right);
}

/* The host adds up a pixel's copies in the padding. */
void convolution(oj_ref *ref) {
    const oj_conv c = oj_conv_of(ref->p);
    put_product(ref, c, OJ_TO_RESPONSE);
    if (c.mode == OJ_CONV_ZEROS) put_product(ref, c, OJ_TO_IMAGE);
    put_product(ref, c, OJ_TO_FILTER);
    oj_put_upstream_sums(ref, OJ_GRAD(OJ_CONV_BIAS), oj_conv_bias_lines(ref->p));
}

} // namespace

extern "C" const oj_engine_reference oj_engine_conv[] = {
    {"conv1d", convolution},
    {"conv2d", convolution},
    {"conv3d", convolution},
    {"conv_transpose1d", convolution},
    {"conv_transpose2d", convolution},
    {"conv_transpose3d", convolution},
    {},
};
