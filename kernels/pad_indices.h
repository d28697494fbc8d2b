/* One axis of pad for the built-in kernels: where an index of y comes from, and where one of x goes. */
#ifndef OJ_KERNELS_PAD_INDICES_H
#define OJ_KERNELS_PAD_INDICES_H

#include "kernels/portable.h"
#include "ops/pad.h"

/* The length of what cropping leaves of x. */
OJ_PORTABLE int64_t oj_pad_kept(const oj_padded_axis *a) {
    return a->in + (a->before < 0 ? a->before : 0) + (a->after < 0 ? a->after : 0);
}

/* Negative for the constant. */
OJ_PORTABLE int64_t oj_pad_source(const oj_padded_axis *a, oj_pad_mode mode, int64_t o) {
    int64_t i = o - a->before;
    if (i >= 0 && i < a->in) return i;
    if (mode == OJ_PAD_CONSTANT) return -1;
    if (mode == OJ_PAD_REFLECT) return i < 0 ? -i : 2 * a->in - 2 - i;
    if (mode == OJ_PAD_REPLICATE) return i < 0 ? 0 : a->in - 1;
    return i < 0 ? i + oj_pad_kept(a) : i - oj_pad_kept(a);
}

/* The copies of one index of x: a run of `count` indices of y from `first` on, and up to two lone ones. */
typedef struct oj_pad_copies {
    int64_t first, count;
    int64_t early, late; /* in the padding before and after; negative: none */
} oj_pad_copies;

OJ_PORTABLE oj_pad_copies oj_pad_copies_of(const oj_padded_axis *a, oj_pad_mode mode, int64_t i) {
    int64_t own = i + a->before, past = a->before + a->in;
    oj_pad_copies c = {own, own >= 0 && own < a->out, -1, -1};
    if (mode == OJ_PAD_REPLICATE && c.count > 0) {
        c.first = i == 0 ? 0 : own;
        c.count = (i == a->in - 1 ? a->out : own + 1) - c.first;
    } else if (mode == OJ_PAD_REFLECT || mode == OJ_PAD_CIRCULAR) {
        int64_t early = mode == OJ_PAD_REFLECT ? a->before - i : own - oj_pad_kept(a);
        int64_t late = mode == OJ_PAD_REFLECT ? past + a->in - 2 - i : own + oj_pad_kept(a);
        if (early < a->before) c.early = early;
        if (late >= past && late < a->out) c.late = late;
    }
    return c;
}

OJ_PORTABLE int64_t oj_pad_copy_count(oj_pad_copies c) {
    return c.count + (c.early >= 0) + (c.late >= 0);
}

OJ_PORTABLE int64_t oj_pad_copy(oj_pad_copies c, int64_t k) {
    return k < c.count ? c.first + k : k == c.count && c.early >= 0 ? c.early : c.late;
}

#endif
