/* grid_sample in two stages. The first turns a block of coordinates into taps, a sample in each lane.
 * The second applies them to four channels at once, a channel in each lane.
 *
 * Where a plane is read often enough, a thread first interleaves the four channels in its scratch.
 * A tap is then one load in place of four that miss the cache separately, and a margin of zeros
 * before the plane stands for everything outside it, so there is no branch. */
#include "ops/grid_sample.h"
#include "cpu/family.h"

enum { X = OJ_SAMPLER_X, GRID = OJ_SAMPLER_GRID };
enum { PACK = 4, BLOCK = 64, MOST_TAPS = 16, MARGIN = 64, MOST_PACKED_PIXELS = 1 << 22 };

typedef real quad __attribute__((vector_size(PACK * sizeof(real))));

typedef struct axis_taps {
    vint offset[4], outside[4];
    vreal weight[4], slope[4];
} axis_taps;

typedef struct block_taps {
    int32_t offset[MOST_TAPS][BLOCK]; /* outside: anywhere in the margin */
    real weight[MOST_TAPS][BLOCK];
    real slope[3][MOST_TAPS][BLOCK]; /* of the weight, by each coordinate */
} block_taps;

static int taps_per_axis(const oj_sampler *s) {
    return s->mode == OJ_SAMPLE_NEAREST ? 1 : s->mode == OJ_SAMPLE_CUBIC ? 4 : 2;
}

static int taps_per_sample(const oj_sampler *s) {
    int per_axis = taps_per_axis(s);
    return per_axis * per_axis * (s->axes == 3 ? per_axis : 1);
}

/* NaN becomes `low`. */
OJ_INLINE vreal clamp(vreal v, real low, real high) {
    return v_min(v_max(v, v_set(low)), v_set(high));
}

OJ_INLINE vreal reflect(const oj_sampler *s, vreal position, real size, vreal *scale) {
    real low = s->align_corners ? 0 : (real)-0.5, span = size - 1 - 2 * low;
    if (span == 0) return v_set(0);
    vreal distance = v_abs(position - low);
    distance -= v_floor(distance / (2 * span)) * (2 * span);
    vmask mirrored = distance > span;
    *scale = v_select(mirrored ^ (position < low), -*scale, *scale);
    return v_select(mirrored, 2 * span - distance, distance) + low;
}

/* The position in pixels, within a few of the image. `scale` is its derivative by the coordinate. */
OJ_INLINE vreal position_of(const oj_sampler *s, vreal g, real size, vreal *scale) {
    *scale = v_set((s->align_corners ? size - 1 : size) / 2);
    vreal position = v_fma(g, *scale, v_set((size - 1) / 2));
    if (s->padding == OJ_BEYOND_REFLECTION) position = reflect(s, position, size, scale);
    if (s->padding == OJ_BEYOND_ZEROS || s->mode == OJ_SAMPLE_CUBIC) return clamp(position, -3, size + 2);
    *scale = v_keep((position > 0) & (position < size - 1), *scale);
    return clamp(position, 0, size - 1);
}

OJ_INLINE void cubic_weights(vreal t, vreal scale, axis_taps *a) {
    const real A = (real)-0.75;
    vreal r = 1 - t;
    a->weight[0] = A * t * r * r;
    a->weight[1] = ((A + 2) * t - (A + 3)) * t * t + 1;
    a->weight[2] = ((A + 2) * r - (A + 3)) * r * r + 1;
    a->weight[3] = A * r * t * t;
    a->slope[0] = scale * (A * r * (1 - 3 * t));
    a->slope[1] = scale * ((3 * (A + 2) * t - 2 * (A + 3)) * t);
    a->slope[2] = scale * ((2 * (A + 3) - 3 * (A + 2) * r) * r);
    a->slope[3] = scale * (A * t * (3 * r - 1));
}

OJ_INLINE void find_axis_taps(const oj_sampler *s, int axis, vreal g, int per_axis, axis_taps *a) {
    real size = (real)s->size[axis];
    vreal scale, position = position_of(s, g, size, &scale);
    vreal first = per_axis == 1 ? v_round(position) : v_floor(position), t = position - first;
    if (per_axis == 4) {
        cubic_weights(t, scale, a);
        first -= 1;
    } else {
        a->weight[0] = per_axis == 1 ? v_set(1) : 1 - t;
        a->weight[1] = t;
        a->slope[0] = -scale;
        a->slope[1] = scale;
    }
    int32_t last = (int32_t)s->size[axis] - 1;
#pragma GCC unroll 4
    for (int k = 0; k < per_axis; k++) {
        vreal tap = first + (real)k;
        if (per_axis == 4 && s->padding == OJ_BEYOND_REFLECTION) tap = reflect(s, tap, size, &scale);
        if (per_axis == 4 && s->padding != OJ_BEYOND_ZEROS) tap = v_max(tap, v_set(0));
        vint index = v_to_int(tap), beyond = index > last;
        if (s->padding != OJ_BEYOND_ZEROS) index = (index & ~beyond) | (last & beyond);
        a->outside[k] = (index < 0) | (index > last);
        a->offset[k] = (index & ~a->outside[k]) * (int32_t)s->stride[axis];
    }
}

/* Writes the taps of V_LANES samples, from number `at` of the block on. */
OJ_INLINE void combine_axes(const axis_taps *along, int axes, int per_axis, bool slopes, block_taps *b,
                            int at) {
    int taps = per_axis * per_axis * (axes == 3 ? per_axis : 1);
#pragma GCC unroll 8
    for (int tap = 0; tap < taps; tap++) {
        int i = tap % per_axis, j = tap / per_axis % per_axis, k = tap / per_axis / per_axis;
        vint offset = along[0].offset[i] + along[1].offset[j],
             outside = along[0].outside[i] | along[1].outside[j];
        if (axes == 3) {
            offset += along[2].offset[k];
            outside |= along[2].outside[k];
        }
        /* Spread over the margin, so that scattering into it does not form one long dependency. */
        vint in_margin = ~((vi_iota() * 4 + tap) & (MARGIN - 1));
        vi_store(&b->offset[tap][at], (offset & ~outside) | (outside & in_margin));
        vreal wx = along[0].weight[i], wy = along[1].weight[j],
              wz = axes == 3 ? along[2].weight[k] : v_set(1);
        if (!slopes) {
            v_store(&b->weight[tap][at], wx * wy * wz);
            continue;
        }
        v_store(&b->slope[0][tap][at], along[0].slope[i] * wy * wz);
        v_store(&b->slope[1][tap][at], wx * along[1].slope[j] * wz);
        if (axes == 3) v_store(&b->slope[2][tap][at], wx * wy * along[2].slope[k]);
    }
}

OJ_INLINE void locate_as(const oj_sampler *s, const real *grid, int count, int axes, int per_axis,
                         bool slopes, block_taps *b) {
    for (int at = 0; at < count; at += V_LANES) {
        axis_taps along[3];
#pragma GCC unroll 3
        for (int axis = 0; axis < axes; axis++) {
            const real *from = grid + (int64_t)at * axes + axis;
            vreal g = axes == 2 ? v_load_even(from, count - at)
                                : v_gather(from, vi_iota() * axes, v_first(count - at));
            find_axis_taps(s, axis, g, per_axis, &along[axis]);
        }
        combine_axes(along, axes, per_axis, slopes, b, at);
    }
}

/* The taps of `count` samples, with either their weights or their slopes. */
static void locate(const oj_sampler *sampler, const real *grid, int count, bool slopes, block_taps *b) {
    oj_sampler s = *sampler; /* a copy that the stores cannot alias */
    if (s.mode == OJ_SAMPLE_CUBIC)
        locate_as(&s, grid, count, 2, 4, slopes, b);
    else if (s.mode == OJ_SAMPLE_NEAREST && s.axes == 2)
        locate_as(&s, grid, count, 2, 1, false, b);
    else if (s.mode == OJ_SAMPLE_NEAREST)
        locate_as(&s, grid, count, 3, 1, false, b);
    else if (s.axes == 2)
        locate_as(&s, grid, count, 2, 2, slopes, b);
    else
        locate_as(&s, grid, count, 3, 2, slopes, b);
}

/* Up to PACK planes of x or of its gradient, and the planes of y or of its gradient that go with them. */
typedef struct pack {
    real *image, *sampled;
    int64_t pixels, samples;
    int width;
    quad *interleaved; /* null where the planes are used as they lie */
} pack;

/* Lanes past the width are 0. */
OJ_INLINE quad load_across(const real *from, int64_t stride, int width) {
    return (quad){from[0], width > 1 ? from[stride] : 0, width > 2 ? from[2 * stride] : 0,
                  width > 3 ? from[3 * stride] : 0};
}

OJ_INLINE void store_across(real *to, int64_t stride, int width, quad q) {
    to[0] = q[0];
    if (width > 1) to[stride] = q[1];
    if (width > 2) to[2 * stride] = q[2];
    if (width > 3) to[3 * stride] = q[3];
}

OJ_INLINE quad load_pixel(const pack *k, int32_t offset, bool interleaved) {
    if (interleaved) return k->interleaved[offset];
    return offset < 0 ? (quad){0} : load_across(k->image + offset, k->pixels, k->width);
}

OJ_INLINE void sample_block(pack k, const block_taps *b, int64_t first, int count, int taps,
                            bool interleaved) {
    for (int i = 0; i < count; i++) {
        quad sum = b->weight[0][i] * load_pixel(&k, b->offset[0][i], interleaved);
#pragma GCC unroll 3
        for (int tap = 1; tap < taps; tap++)
            sum += b->weight[tap][i] * load_pixel(&k, b->offset[tap][i], interleaved);
        store_across(k.sampled + first + i, k.samples, k.width, sum);
    }
}

OJ_INLINE void scatter_block(pack k, const block_taps *b, int64_t first, int count, int taps,
                             bool interleaved) {
    for (int i = 0; i < count; i++) {
        quad upstream = load_across(k.sampled + first + i, k.samples, k.width);
#pragma GCC unroll 4
        for (int tap = 0; tap < taps; tap++) {
            int32_t offset = b->offset[tap][i];
            quad sum = load_pixel(&k, offset, interleaved) + b->weight[tap][i] * upstream;
            if (interleaved)
                k.interleaved[offset] = sum;
            else if (offset >= 0)
                store_across(k.image + offset, k.pixels, k.width, sum);
        }
    }
}

/* Adds the pack's share to the gradients of the block's coordinates. */
OJ_INLINE void slope_block(pack k, const block_taps *b, int64_t first, int count, int taps, bool interleaved,
                           int axes, real *grad) {
    for (int64_t i = 0; i < count; i++) {
        quad along[3] = {0}, upstream = load_across(k.sampled + first + i, k.samples, k.width);
#pragma GCC unroll 4
        for (int tap = 0; tap < taps; tap++) {
            quad pixel = load_pixel(&k, b->offset[tap][i], interleaved);
            along[0] += b->slope[0][tap][i] * pixel;
            along[1] += b->slope[1][tap][i] * pixel;
            if (axes == 3) along[2] += b->slope[2][tap][i] * pixel;
        }
#pragma GCC unroll 3
        for (int axis = 0; axis < axes; axis++) {
            quad terms = along[axis] * upstream;
            grad[i * axes + axis] += (terms[0] + terms[2]) + (terms[1] + terms[3]);
        }
    }
}

typedef enum job { SAMPLE, SCATTER, SLOPE } job;

OJ_INLINE void run_block(job what, pack k, const block_taps *b, int64_t first, int count, int taps,
                         bool interleaved, int axes, real *grad_grid) {
    if (what == SAMPLE) sample_block(k, b, first, count, taps, interleaved);
    if (what == SCATTER) scatter_block(k, b, first, count, taps, interleaved);
    if (what == SLOPE) slope_block(k, b, first, count, taps, interleaved, axes, grad_grid + first * axes);
}

static size_t scratch_bytes(const oj_sampler *s) {
    return s->pixels <= MOST_PACKED_PIXELS ? (size_t)(MARGIN + s->pixels) * sizeof(quad) : 0;
}

/* The pack from `channel` on, ready for `count` samples. */
static pack open_pack(const oj_args *args, const oj_sampler *s, job what, int64_t item, int64_t channel,
                      int64_t count) {
    int64_t plane = item * s->channels + channel;
    pack k = {.image = (real *)(what == SCATTER ? args->grad[X] : args->in[X]) + plane * s->pixels,
              .sampled = (real *)(what == SAMPLE ? args->out[0] : args->grad_y) + plane * s->samples,
              .pixels = s->pixels,
              .samples = s->samples,
              .width = (int)oj_min(s->channels - channel, PACK)};
    if (scratch_bytes(s) == 0 || count * taps_per_sample(s) < s->pixels) {
        if (what == SCATTER) memset(k.image, 0, (size_t)(k.width * k.pixels) * sizeof(real));
        return k;
    }
    quad *scratch = oj_scratch(args->workspace, scratch_bytes(s));
    memset(scratch, 0, what == SCATTER ? scratch_bytes(s) : MARGIN * sizeof(quad));
    k.interleaved = scratch + MARGIN;
    for (int64_t i = 0; i < k.pixels && what != SCATTER; i++)
        k.interleaved[i] = load_across(k.image + i, k.pixels, k.width);
    return k;
}

/* Does a job for one pack and the samples [begin, end) of a batch item. */
static void run_pack(const oj_args *args, const oj_sampler *s, job what, int64_t item, int64_t channel,
                     int64_t begin, int64_t end) {
    pack k = open_pack(args, s, what, item, channel, end - begin);
    const real *grid = (const real *)args->in[GRID] + item * s->samples * s->axes;
    real *grad_grid = what == SLOPE ? (real *)args->grad[GRID] + item * s->samples * s->axes : NULL;
    int taps = taps_per_sample(s);
    block_taps b;
    for (int64_t first = begin; first < end; first += BLOCK) {
        int count = (int)oj_min(end - first, BLOCK);
        locate(s, grid + first * s->axes, count, what == SLOPE, &b);
        if (!k.interleaved)
            run_block(what, k, &b, first, count, taps, false, s->axes, grad_grid);
        else if (taps == 4)
            run_block(what, k, &b, first, count, 4, true, 2, grad_grid);
        else
            run_block(what, k, &b, first, count, taps, true, s->axes, grad_grid);
    }
    for (int64_t i = 0; i < k.pixels && what == SCATTER && k.interleaved; i++)
        store_across(k.image + i, k.pixels, k.width, k.interleaved[i]);
}

static double work_of(const oj_sampler *s) {
    return (double)(s->batch * s->channels) * (double)(s->pixels + s->samples * taps_per_sample(s));
}

/* Into how many parts to cut the samples so that `tasks` occupy the threads. No result depends on it. */
static int64_t parts_for(const oj_sampler *s, int64_t tasks) {
    return oj_max(oj_cpu_threads_for(work_of(s)) / tasks, 1);
}

static oj_status OJ_TYPED(grid_sample_forward)(const oj_args *args) {
    oj_sampler s = oj_sampler_of(args->p);
    int64_t packs = oj_ceil_div(s.channels, PACK), parts = parts_for(&s, s.batch * packs);
    OJ_PARALLEL_FOR(work_of(&s))
    for (int64_t task = 0; task < s.batch * packs * parts; task++) {
        int64_t part = task % parts, group = task / parts;
        run_pack(args, &s, SAMPLE, group / packs, group % packs * PACK, s.samples * part / parts,
                 s.samples * (part + 1) / parts);
    }
    return OJ_OK;
}

static void backward_x(const oj_args *args, const oj_sampler *s) {
    int64_t packs = oj_ceil_div(s->channels, PACK);
    OJ_PARALLEL_FOR(work_of(s))
    for (int64_t task = 0; task < s->batch * packs; task++)
        run_pack(args, s, SCATTER, task / packs, task % packs * PACK, 0, s->samples);
}

static void backward_grid(const oj_args *args, const oj_sampler *s) {
    int64_t parts = parts_for(s, s->batch);
    OJ_PARALLEL_FOR(work_of(s))
    for (int64_t task = 0; task < s->batch * parts; task++) {
        int64_t item = task / parts, part = task % parts;
        int64_t begin = s->samples * part / parts, end = s->samples * (part + 1) / parts;
        real *grad = (real *)args->grad[GRID] + (item * s->samples + begin) * s->axes;
        memset(grad, 0, (size_t)((end - begin) * s->axes) * sizeof(real));
        for (int64_t channel = 0; channel < s->channels && s->mode != OJ_SAMPLE_NEAREST; channel += PACK)
            run_pack(args, s, SLOPE, item, channel, begin, end);
    }
}

static oj_status OJ_TYPED(grid_sample_backward)(const oj_args *args) {
    oj_sampler s = oj_sampler_of(args->p);
    if (args->wanted & OJ_BIT(X)) backward_x(args, &s);
    if ((args->wanted & OJ_BIT(GRID)) && s.samples > 0) backward_grid(args, &s);
    return OJ_OK;
}

static oj_status plan(const oj_args *args, oj_support *support) {
    oj_sampler s = oj_sampler_of(args->p);
    if (s.pixels > INT32_MAX - 256)
        return oj_refuse(args->call, OJ_DECLINED, "gathers with 32-bit offsets, which a plane of x exceeds");
    bool threaded = oj_cpu_threads_for(work_of(&s)) > 1;
    support->workspace_bytes = threaded ? oj_scratch_bytes(scratch_bytes(&s)) : scratch_bytes(&s);
    return OJ_OK;
}

OJ_CPU_KERNELS(grid_sample) = {
    {"grid_sample", OJ_TYPED(grid_sample_forward), OJ_TYPED(grid_sample_backward), plan},
    {0},
};
