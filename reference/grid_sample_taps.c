#include "reference/grid_sample.h"

static void unnormalize(const oj_rounding *how, const oj_sampler *s, oj_ball g, double size,
                        oj_axis_taps *a) {
    if (fabs(g.v) > 1e30) g.v = copysign(1e30, g.v); /* as far outside, and clear of overflow */
    a->scale = oj_scale_of_axis(s, size);
    a->position = oj_position_of(how, g, size, a->scale);
}

/* Brings the position back to the image. Returns false if it touches nothing but zero padding. */
static bool pad_position(const oj_sampler *s, double size, oj_axis_taps *a) {
    oj_ball *p = &a->position;
    if (s->padding == OJ_BEYOND_REFLECTION) p->v = oj_reflect(s, p->v, size, &a->scale);
    double margin = oj_margin_of(s);
    if (p->v + p->r >= -margin && p->v - p->r <= size - 1 + margin) return true;
    *p = oj_exact(p->v < 0 ? -margin : size - 1 + margin);
    if (s->mode != OJ_SAMPLE_CUBIC) a->scale = 0;
    return s->padding != OJ_BEYOND_ZEROS;
}

/* floor() is a call into libm on the baseline x86-64. */
static int64_t floor_of(double v) {
    int64_t truncated = (int64_t)v;
    return truncated - ((double)truncated > v);
}

static void find_nearest_taps(const oj_sampler *s, int64_t size, oj_axis_taps *a) {
    oj_ball p = a->position;
    int64_t nominal = llrint(p.v), other = llrint(p.v < (double)nominal ? p.v - p.r : p.v + p.r);
    a->count = other == nominal ? 1 : 2;
    a->taps[0] = (oj_tap){oj_padded_pixel(s, nominal, size), 1};
    a->taps[1] = (oj_tap){oj_padded_pixel(s, other, size), 1};
}

static void find_taps(const oj_rounding *how, const oj_sampler *s, int64_t size, oj_axis_taps *a) {
    oj_ball p = a->position;
    int support = s->mode == OJ_SAMPLE_CUBIC ? 2 : 1;
    a->first = -floor_of(p.r - p.v) - support;
    a->count = (int)(floor_of(p.v + p.r) + support - a->first) + 1;
    for (int k = 0; k < a->count; k++) {
        int64_t index = oj_padded_pixel(s, a->first + k, size);
        double distance = p.v - (double)(a->first + k);
        a->taps[k] = s->mode == OJ_SAMPLE_CUBIC ? oj_cubic_tap(how, index, distance, p.r, OJ_SAMPLER_KEYS_A)
                                                : oj_linear_tap(how, index, distance, p.r);
    }
}

/* Extends the sample's pixels by one more axis. */
static void add_axis(oj_sample *at, const oj_axis_taps *a, int64_t stride) {
    for (int k = a->count - 1; k >= 0; k--)
        for (int i = 0; i < at->count; i++) {
            bool outside = at->offsets[i] == OUTSIDE || a->taps[k].index == OUTSIDE;
            at->offsets[k * at->count + i] = outside ? OUTSIDE : at->offsets[i] + a->taps[k].index * stride;
        }
    at->count *= a->count;
}

/* Finds sample number `i` of the whole grid. */
static void locate(const oj_ref *ref, const oj_sampler *s, int64_t i, oj_sample *at) {
    bool finite = true, touches = true, sharp = true;
    for (int axis = 0; axis < s->axes; axis++) {
        oj_ball g = oj_read(&ref->in[GRID], i * s->axes + axis);
        double size = (double)s->size[axis];
        finite &= oj_is_finite(g);
        unnormalize(ref->how, s, finite ? g : oj_exact(0), size, &at->along[axis]);
        touches &= pad_position(s, size, &at->along[axis]);
        sharp &= at->along[axis].position.r < OJ_SHARP_RADIUS;
    }
    at->kind = !finite ? UNDEFINED : !touches ? EMPTY : !sharp ? VAGUE : SHARP;
    at->count = 1;
    at->offsets[0] = 0;
    for (int axis = 0; axis < s->axes && at->kind == SHARP; axis++) {
        if (s->mode == OJ_SAMPLE_NEAREST)
            find_nearest_taps(s, s->size[axis], &at->along[axis]);
        else
            find_taps(ref->how, s, s->size[axis], &at->along[axis]);
        add_axis(at, &at->along[axis], s->stride[axis]);
    }
}

void oj_start_samples(oj_samples *b, const oj_ref *ref, const oj_sampler *s, int64_t begin, int64_t end) {
    oj_cells_find(&b->cells, ref, s, begin, end);
    b->located = 0;
}

OJ_INNER_LOOP const oj_sample *oj_sample_of(oj_samples *b, int64_t k) {
    const oj_cells *c = &b->cells;
    if (!(b->located >> k & 1)) locate(c->ref, c->s, c->item * c->s->samples + c->place + k, &b->samples[k]);
    b->located |= UINT64_C(1) << k;
    return &b->samples[k];
}
