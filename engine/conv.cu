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
    const int64_t quotient = divisor.by == 1 ? n : divisor.quotient(n);
    n -= quotient * divisor.by;
    return quotient;
}

/* A tensor's elements by their planes and places. */
struct grid {
    oj_divisor depth, height, width;

    __device__ oj_point point_at(int64_t i, int64_t *plane) const {
        int64_t y = take(width, i), z = take(height, y);
        *plane = take(depth, z);
        return {z, y, i};
    }
};

/* A term, and a line of the filter, is a place in one of several planes. */
struct left_side {
    oj_rounding how;
    oj_conv c;
    oj_conv_direction direction;
    oj_balls tensor;
    grid lines, terms;

    __device__ oj_ball operator()(int64_t m, int64_t line, int64_t k) const {
        int64_t of_line, of_term, place, first;
        const oj_point at = lines.point_at(line, &of_line), term = terms.point_at(k, &of_term);
        if (direction == OJ_TO_IMAGE) {
            place = oj_position_over(&c, at, term);
            first = (m * c.filters + of_term) * c.positions;
        } else if (direction == OJ_TO_RESPONSE) {
            place = oj_pixel_under(&c, at, term);
            first = (m * c.channels + of_term) * c.pixels;
        } else {
            place = oj_pixel_under(&c, term, at);
            first = ((of_term * c.groups + m) * c.channels + of_line) * c.pixels;
        }
        return place == OJ_NOWHERE ? oj_absent() : oj_get(&how, &tensor, first + place);
    }
};

/* The tensor is [outer, width, inner]. A group's terms start at `outer_of_a_group` times its number. */
struct right_side {
    oj_rounding how;
    oj_balls tensor;
    oj_divisor groups, inner;
    int64_t width, outer_of_a_group, outer_step;

    __device__ oj_ball operator()(int64_t m, int64_t column, int64_t k) const {
        take(groups, m);
        const int64_t outer = m * outer_of_a_group + take(inner, k) * outer_step;
        return oj_get(&how, &tensor, (outer * width + column) * inner.by + k);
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
    const grid taps = {c.d.taps, c.h.taps, c.w.taps}, pixels = {c.d.image, c.h.image, c.w.image},
               positions = {c.d.response, c.h.response, c.w.response};
    const left_side left = {*ref->how,
                            c,
                            direction,
                            *it.factors.tensor,
                            to_filter  ? taps
                            : to_image ? pixels
                                       : positions,
                            to_filter ? positions : taps};
    const right_side right = {*ref->how,
                              *it.rows.tensor,
                              c.groups,
                              it.lines.inner,
                              it.stack.width,
                              to_image ? c.filters : 1,
                              to_filter ? c.groups : 1};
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
    oj_scratch scratch;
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
