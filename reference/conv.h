/* The three directions of ops/conv.h, as matrix products. A line is one place, in all channels or filters of
 * a group. */
#ifndef OJ_REFERENCE_CONV_H
#define OJ_REFERENCE_CONV_H

#include "ops/conv.h"
#include "ops/rules.h"
#include "reference/product_sum.h"
#include "reference/transform.h"

typedef enum oj_conv_direction { OJ_TO_RESPONSE, OJ_TO_IMAGE, OJ_TO_FILTER } oj_conv_direction;

/* The pairs of planes whose convolutions a sum adds up. Those of a band of lines have the same. */
typedef struct oj_plane_pairing {
    int64_t count, band_height, groups;
    int64_t factors_of_a_matrix, factors_step;
    int64_t rows_of_a_group, rows_of_a_column, rows_step;
} oj_plane_pairing;

/* A product of the tensor `factors`, read an element at a time, and the tensor `rows`. The result is the
 * stack of the transposes. */
typedef struct oj_conv_product {
    int result;
    oj_stack stack;
    int64_t depth;
    oj_transformed factors, rows;
    oj_lines lines; /* of `rows` */
    oj_plane_pairing pairing;
    bool has_bias;
} oj_conv_product;

oj_conv_product oj_conv_product_of(const oj_ref *ref, oj_conv_direction direction);

/* The tensor whose lines the bias gradient sums. */
static inline oj_lines oj_conv_bias_lines(const oj_problem *p) {
    return oj_lines_along(&p->out[0], -1 - oj_conv_of(p).axes);
}

OJ_INLINE_RULE double oj_share_of_band(const oj_transform *t, const oj_plane_pairing *p, int64_t matrix,
                                       int64_t band, int64_t column) {
    oj_plane_run factors = {matrix * p->factors_of_a_matrix + band, p->factors_step};
    oj_plane_run rows = {matrix % p->groups * p->rows_of_a_group + column * p->rows_of_a_column,
                         p->rows_step};
    return oj_transform_share(t, factors, rows, p->count);
}

/* ---- Places ---- */

enum { OJ_NOWHERE = -1 };

typedef struct oj_point {
    int64_t z, y, x;
} oj_point;

/* The element of an axis that is seen at i, which may lie in the padding. */
OJ_INLINE_RULE int64_t oj_source_of(oj_conv_mode mode, const oj_conv_axis *axis, int64_t i) {
    int64_t last = axis->image - 1;
    if (i >= 0 && i <= last) return i;
    if (mode == OJ_CONV_ZEROS) return OJ_NOWHERE;
    if (mode == OJ_CONV_REFLECT) return i < 0 ? -i : 2 * last - i;
    if (mode == OJ_CONV_REPLICATE) return i < 0 ? 0 : last;
    return i < 0 ? i + axis->image : i - axis->image;
}

OJ_INLINE_RULE int64_t oj_index_of(oj_point p, int64_t height, int64_t width) {
    return (p.z | p.y | p.x) < 0 ? (int64_t)OJ_NOWHERE : (p.z * height + p.y) * width + p.x;
}

OJ_INLINE_RULE int64_t oj_source_under(oj_conv_mode mode, const oj_conv_axis *axis, int64_t position,
                                       int64_t tap) {
    return oj_source_of(mode, axis, position * axis->stride + tap * axis->dilation - axis->padding);
}

/* The pixel under a tap of the response's position. */
OJ_INLINE_RULE int64_t oj_pixel_under(const oj_conv *c, oj_point position, oj_point tap) {
    oj_point pixel = {oj_source_under(c->mode, &c->d, position.z, tap.z),
                      oj_source_under(c->mode, &c->h, position.y, tap.y),
                      oj_source_under(c->mode, &c->w, position.x, tap.x)};
    return oj_index_of(pixel, c->h.image, c->w.image);
}

OJ_INLINE_RULE int64_t oj_source_over(const oj_conv_axis *axis, int64_t i, int64_t tap) {
    int64_t start = i + axis->padding - tap * axis->dilation;
    if (start < 0) return OJ_NOWHERE;
    int64_t position = axis->stride <= 2 ? start >> (axis->stride - 1) : start / axis->stride;
    return position * axis->stride == start && position < axis->response ? position : (int64_t)OJ_NOWHERE;
}

/* The response's position whose tap lies at a place, which may be in the padding. */
OJ_INLINE_RULE int64_t oj_position_over(const oj_conv *c, oj_point place, oj_point tap) {
    oj_point over = {oj_source_over(&c->d, place.z, tap.z), oj_source_over(&c->h, place.y, tap.y),
                     oj_source_over(&c->w, place.x, tap.x)};
    return oj_index_of(over, c->h.response, c->w.response);
}

#endif
