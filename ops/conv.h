/* Convolutions and their transposes, over one to three axes.
 *
 * A filter slides over an image and gives a response. A convolution maps the image x to the response y.
 * The transpose is its adjoint: there x is the response and y the image. So one geometry and three
 * directions (to the response, to the image, to the filter) serve both, forward and backward. */
#ifndef OJ_OPS_CONV_H
#define OJ_OPS_CONV_H

#include "ops/op.h"

enum { OJ_CONV_AXES = 3, OJ_CONV_TRANSPOSED = 4 }; /* a tag is the number of axes, and this flag */
enum { OJ_CONV_X, OJ_CONV_WEIGHT, OJ_CONV_BIAS };  /* inputs */

/* Attributes. The edge is a convolution's padding_mode, and a transpose's output_padding. */
enum { OJ_CONV_STRIDE, OJ_CONV_PADDING, OJ_CONV_DILATION, OJ_CONV_GROUPS, OJ_CONV_EDGE, OJ_CONV_PADDING_END };

typedef enum oj_conv_mode {
    OJ_CONV_ZEROS,
    OJ_CONV_REFLECT,
    OJ_CONV_REPLICATE,
    OJ_CONV_CIRCULAR
} oj_conv_mode;

/* Tap t of response position r lies at r * stride + t * dilation - padding in the image. */
typedef struct oj_conv_axis {
    int64_t image, response, taps; /* sizes */
    int64_t stride, padding, dilation, padding_end;
} oj_conv_axis;

static inline int64_t oj_conv_padded_size(const oj_conv_axis *a) {
    return a->padding + a->image + a->padding_end;
}

/* Whether the axis might as well not be there. */
static inline bool oj_conv_is_trivial(const oj_conv_axis *a) {
    return a->image == 1 && a->response == 1 && a->taps == 1 && a->padding == 0;
}

/* The pixels from the filter's first tap to its last. */
static inline int64_t oj_conv_span(const oj_conv_axis *a) {
    return (a->taps - 1) * a->dilation + 1;
}

/* Whether the image's last window is the response's last. An output_padding that reaches the stride adds
 * more. */
static inline bool oj_conv_sizes_agree(const oj_conv_axis *a) {
    return (oj_conv_padded_size(a) - oj_conv_span(a)) / a->stride + 1 == a->response;
}

/* The image is [batch, groups * channels, d.image, h.image, w.image]. Likewise the response is [batch, groups
 * * filters, ...], and the weight [groups * filters, channels, ...]. */
typedef struct oj_conv {
    int64_t batch, groups, channels, filters;
    oj_conv_axis d, h, w;
    int64_t pixels, positions, taps; /* in one plane of the image, the response and the weight */
    oj_conv_mode mode;
    bool transposed;
    int axes; /* the last so many are the call's, and the others trivial */
} oj_conv;

oj_conv oj_conv_of(const oj_problem *p);

/* The same convolution of an image to which the padding has been added. */
oj_conv oj_conv_padded(const oj_conv *conv);

#endif
