/* conv2d and conv_transpose2d.
 *
 * A filter slides over an image and gives a response. conv2d maps the image x to the response y.
 * conv_transpose2d is its adjoint: there x is the response and y the image. So one geometry and three
 * directions (to the response, to the image, to the filter) serve both, forward and backward. */
#ifndef OJ_OPS_CONV_H
#define OJ_OPS_CONV_H

#include "ops/op.h"

enum { OJ_CONV2D, OJ_CONV_TRANSPOSE2D };          /* tags */
enum { OJ_CONV_X, OJ_CONV_WEIGHT, OJ_CONV_BIAS }; /* inputs */

/* Attributes. The last is conv2d's padding_mode, and conv_transpose2d's output_padding. */
enum { OJ_CONV_STRIDE, OJ_CONV_PADDING, OJ_CONV_DILATION, OJ_CONV_GROUPS, OJ_CONV_EDGE };

typedef enum oj_conv_mode {
    OJ_CONV_ZEROS,
    OJ_CONV_REFLECT,
    OJ_CONV_REPLICATE,
    OJ_CONV_CIRCULAR
} oj_conv_mode;

/* Tap t of response position r lies at r * stride + t * dilation - padding in the image. */
typedef struct oj_conv_axis {
    int64_t image, response, taps; /* sizes */
    int64_t stride, padding, dilation;
} oj_conv_axis;

/* The pixels from the filter's first tap to its last. */
static inline int64_t oj_conv_span(const oj_conv_axis *a) {
    return (a->taps - 1) * a->dilation + 1;
}

/* Whether the image's last window is the response's last. An output_padding that reaches the stride adds
 * more. */
static inline bool oj_conv_sizes_agree(const oj_conv_axis *a) {
    return (a->image + 2 * a->padding - (a->taps - 1) * a->dilation - 1) / a->stride + 1 == a->response;
}

/* The image is [batch, groups * channels, h.image, w.image], the response [batch, groups * filters,
 * h.response, w.response], and the weight [groups * filters, channels, h.taps, w.taps]. */
typedef struct oj_conv {
    int64_t batch, groups, channels, filters;
    oj_conv_axis h, w;
    int64_t pixels, positions, taps; /* in one plane of the image, the response and the weight */
    oj_conv_mode mode;
    bool transposed;
} oj_conv;

oj_conv oj_conv_of(const oj_problem *p);

/* The same convolution of an image to which the padding has been added. */
oj_conv oj_conv_padded(const oj_conv *conv);

#endif
