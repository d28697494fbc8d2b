/* Convolutions and their transposes as matrix products. The positions of all images are cut into tiles and
 * the channels into chunks, so that one tile's windows, unfolded into a matrix, stay in the cache.
 * Padding other than zeros is made explicit first, and its gradient is folded back afterwards.
 * depthwise.h and the sliding*.h have the cases that are quicker without unfolding. */
#include "ops/conv.h"
#include "cpu/depthwise.h"
#include "cpu/sliding.h"
#include "cpu/sliding_filter.h"

enum { X = OJ_CONV_X, WEIGHT = OJ_CONV_WEIGHT, BIAS = OJ_CONV_BIAS };
enum { MATRIX_ELEMENTS = 1 << 17, CHUNK_ROWS = 576, ENOUGH_TASKS = 32, CHANNELS_AT_ONCE = 8 };

typedef struct job {
    oj_conv given, c;    /* `c` pads only with zeros */
    oj_conv pointwise;   /* sees the response as an image under a 1 x 1 filter */
    int64_t tile, tiles; /* in positions, and their number */
    int64_t chunk, chunks;
    int64_t pieces; /* of the sum over tiles that gives the weight's gradient */
    int64_t stride; /* between the rows of a thread's matrices, each of which has a vector to spare */
    bool depthwise;
    slide slide; /* for y, or for the gradient of x */
    filter_slide filter_slide;
    size_t scratch_bytes, workspace_bytes;
    void *scratch;
    real *padded, *partial, *packed;
    double work;
} job;

static oj_conv pointwise_of(const oj_conv *c) {
    oj_conv_axis h = {1, 1, 1, 1, 0, 1}, w = {c->positions, c->positions, 1, 1, 0, 1};
    return (oj_conv){c->batch, c->groups, c->filters, c->filters, h, h, w, c->positions, c->positions, 1};
}

/* The size of the fewest equal parts of at most about `most`, as a multiple of `unit`. */
static int64_t even_part(int64_t whole, int64_t most, int64_t unit) {
    int64_t parts = oj_max(oj_ceil_div(whole, oj_max(most, 1)), 1);
    return oj_max(oj_ceil_div(oj_ceil_div(whole, parts), unit), 1) * unit;
}

static job job_of(const oj_args *args) {
    job j = {.given = oj_conv_of(args->p)};
    bool pads = j.given.mode != OJ_CONV_ZEROS;
    j.c = pads ? oj_conv_padded(&j.given) : j.given;
    const oj_conv *c = &j.c;
    int64_t columns = c->batch * c->positions, weights = oj_count(&args->p->in[WEIGHT]);
    j.pointwise = pointwise_of(c);
    j.chunk = even_part(c->channels, CHUNK_ROWS / c->taps, 1);
    j.chunks = oj_max(oj_ceil_div(c->channels, j.chunk), 1);
    int64_t rows = j.chunk * c->taps + c->filters, fair = oj_max(columns * c->groups / ENOUGH_TASKS, 256);
    j.tile = even_part(
        columns, oj_min(oj_min(oj_max(MATRIX_ELEMENTS / rows, rows < 8192 ? 192 : 16), fair), 2048), 16);
    j.tiles = oj_ceil_div(columns, j.tile);
    j.stride = ((j.tile / 16 + 1) | 1) * 16;
    j.pieces = oj_max(oj_min(ENOUGH_TASKS / (c->groups * j.chunks), j.tiles), 1);
    j.work = (double)columns * (double)(c->groups * c->channels * c->taps) *
             (2 + (double)c->filters / OJ_PRODUCTS_PER_WORK);

    j.scratch_bytes = (size_t)(rows * j.stride) * sizeof(real);
    size_t frame_bytes = oj_depthwise_bytes(c);
    j.depthwise = frame_bytes > 0;
    j.slide = slide_of(c, c->transposed == (args->call->phase == OJ_FORWARD));
    if (j.slide.scratch_bytes > frame_bytes) frame_bytes = j.slide.scratch_bytes;
    if (args->call->phase == OJ_BACKWARD) j.filter_slide = filter_slide_of(c);
    if (j.filter_slide.scratch_bytes > frame_bytes) frame_bytes = j.filter_slide.scratch_bytes;
    j.scratch = oj_carve(args->workspace, &j.workspace_bytes,
                         oj_scratch_bytes(frame_bytes > j.scratch_bytes ? frame_bytes : j.scratch_bytes));
    j.packed = oj_carve(args->workspace, &j.workspace_bytes, j.slide.weight_bytes);
    if (pads)
        j.padded = oj_carve(args->workspace, &j.workspace_bytes,
                            (size_t)(c->batch * c->groups * c->channels * c->pixels) * sizeof(real));
    if (j.filter_slide.partial_bytes)
        j.partial = oj_carve(args->workspace, &j.workspace_bytes, j.filter_slide.partial_bytes);
    else if (args->call->phase == OJ_BACKWARD && j.pieces > 1)
        j.partial =
            oj_carve(args->workspace, &j.workspace_bytes, (size_t)(j.pieces * weights) * sizeof(real));
    return j;
}

static oj_status plan(const oj_args *args, oj_support *support) {
    job j = job_of(args);
    support->workspace_bytes = j.workspace_bytes;
    return oj_blas_takes(args, oj_max(j.c.filters, j.c.channels * j.c.taps));
}

/* ---- Between an image and its unfolded windows ---- */

typedef enum motion { UNFOLD, ADD_BACK, PUT_BACK } motion;

/* Some channels of a group, at positions [begin, end) of all images. In the matrix, each has a row for each
 * tap. */
typedef struct region {
    int64_t group, first_channel, channels, begin, end;
} region;

/* Neighbouring positions under one tap: `before` in the padding, `inside` the image, and the rest in the
 * padding. */
typedef struct run {
    int64_t before, inside, length, step;
} run;

/* It stores whole vectors, from left to right. What passes the run's end is overwritten by the next run,
 * or lands in the row's spare room. */
OJ_INLINE void unfold_run(const real *pixels, real *entries, run r) {
    for (int64_t i = 0; i < r.before; i += V_LANES) v_store(entries + i, (vreal){0});
    real *inside = entries + r.before;
    if (r.step == 1) {
        V_EACH_VECTOR(i, n, r.inside, v_store(inside + i, v_load_part(pixels + i, n)));
    } else if (r.step == 2) {
        V_EACH_VECTOR(i, n, r.inside, v_store(inside + i, v_load_even(pixels + 2 * i, n)));
    } else {
        for (int64_t i = 0; i < r.inside; i++) inside[i] = pixels[i * r.step];
    }
    for (int64_t i = r.before + r.inside; i < r.length; i += V_LANES) v_store(entries + i, (vreal){0});
}

/* The same for a run that one vector holds, in each of several channels, with the branches outside. */
OJ_INLINE void unfold_short_runs(const real *pixels, int64_t plane, real *entries, int64_t rows,
                                 int64_t channels, run r) {
    for (int64_t channel = 0; channel < channels; channel++) v_store(entries + channel * rows, (vreal){0});
    entries += r.before;
    for (int64_t channel = 0; channel < channels && r.inside > 0 && r.step == 1; channel++)
        v_store(entries + channel * rows, v_load_part(pixels + channel * plane, r.inside));
    for (int64_t channel = 0; channel < channels && r.inside > 0 && r.step == 2; channel++)
        v_store(entries + channel * rows, v_load_even(pixels + channel * plane, r.inside));
}

OJ_INLINE void move_run(motion how, real *pixels, real *entries, run r) {
    const real *inside = entries + r.before;
    if (how == UNFOLD) {
        unfold_run(pixels, entries, r);
    } else if (how == PUT_BACK) {
        V_EACH_VECTOR(i, n, r.inside, v_store_part(pixels + i, v_load_part(inside + i, n), n));
    } else if (r.step == 1) {
        oj_add_row(pixels, inside, r.inside);
    } else {
        for (int64_t i = 0; i < r.inside; i++) pixels[i * r.step] += inside[i];
    }
}

/* The first position whose tap, `shift` from its start, lies at `pixel` or beyond. */
static int64_t first_reaching(const oj_conv_axis *axis, int64_t shift, int64_t pixel) {
    return pixel > shift ? oj_ceil_div(pixel - shift, axis->stride) : 0;
}

/* `planes` are those of the region's first channel in the first image, and `rows` is this tap's first row. */
OJ_INLINE void move_tap(motion how, const oj_conv *c, region part, int64_t tap, real *planes, real *rows,
                        int64_t stride) {
    int64_t back = tap / c->w.taps / c->h.taps * c->d.dilation - c->d.padding,
            down = tap / c->w.taps % c->h.taps * c->h.dilation - c->h.padding,
            right = tap % c->w.taps * c->w.dilation - c->w.padding;
    int64_t low = first_reaching(&c->w, right, 0), high = first_reaching(&c->w, right, c->w.image);
    int64_t image = part.begin / c->positions, row = part.begin % c->positions / c->w.response,
            layer = row / c->h.response, i = row % c->h.response, j = part.begin % c->w.response;
    for (int64_t done = 0; done < part.end - part.begin; j = 0) {
        int64_t length = oj_min(c->w.response - j, part.end - part.begin - done);
        int64_t z = layer * c->d.stride + back, y = i * c->h.stride + down;
        int64_t from = oj_min(oj_max(low, j), j + length), to = oj_max(oj_min(high, j + length), from);
        bool inside = z >= 0 && z < c->d.image && y >= 0 && y < c->h.image;
        run r = {from - j, inside ? to - from : 0, length, c->w.stride};
        int64_t start = image * c->groups * c->channels * c->pixels +
                        (inside ? z * c->h.image + y : 0) * c->w.image + from * c->w.stride + right;
        real *pixels = planes + (r.inside > 0 ? start : 0);
        if (how == UNFOLD && length <= V_LANES && r.step <= 2)
            unfold_short_runs(pixels, c->pixels, rows + done, c->taps * stride, part.channels, r);
        else
            for (int64_t channel = 0; channel < part.channels; channel++)
                move_run(how, pixels + channel * c->pixels, rows + channel * c->taps * stride + done, r);
        done += length;
        if (++i == c->h.response) i = 0, layer++;
        if (layer == c->d.response) layer = 0, image++;
    }
}

/* A few channels at a time share the arithmetic on positions, and still fit in the first cache. */
static void OJ_TYPED(move_windows)(motion how, const oj_conv *c, region whole, const real *image,
                                   real *matrix, int64_t stride) {
    for (int64_t done = 0; done < whole.channels; done += CHANNELS_AT_ONCE) {
        region part = whole;
        part.channels = oj_min(CHANNELS_AT_ONCE, whole.channels - done);
        real *planes = (real *)image + (whole.group * c->channels + whole.first_channel + done) * c->pixels;
        for (int64_t tap = 0; tap < c->taps; tap++) {
            real *rows = matrix + (done * c->taps + tap) * stride;
            switch (how) {
            case UNFOLD: move_tap(UNFOLD, c, part, tap, planes, rows, stride); break;
            case ADD_BACK: move_tap(ADD_BACK, c, part, tap, planes, rows, stride); break;
            case PUT_BACK: move_tap(PUT_BACK, c, part, tap, planes, rows, stride); break;
            }
        }
    }
}

/* ---- The three directions ---- */

/* The calling thread's matrices: the windows of a chunk, and the response of all filters. */
static real *own_windows(const job *j) {
    return oj_scratch(j->scratch, j->scratch_bytes);
}

static real *own_response(const job *j) {
    return own_windows(j) + j->chunk * j->c.taps * j->stride;
}

static region region_of(const job *j, int64_t group, int64_t chunk, int64_t begin, int64_t limit) {
    int64_t first = chunk * j->chunk;
    return (region){group, first, oj_min(j->chunk, j->c.channels - first), begin,
                    oj_min(begin + j->tile, limit)};
}

static void move_response(const job *j, motion how, region r, const real *response) {
    region all_filters = {r.group, 0, j->c.filters, r.begin, r.end};
    OJ_TYPED(move_windows)(how, &j->pointwise, all_filters, response, own_response(j), j->stride);
}

/* The columns of a group's filters that belong to a region's channels. */
static oj_matrix weights_of(const oj_conv *c, const real *weight, region r) {
    return oj_by_rows(weight + (r.group * c->filters * c->channels + r.first_channel) * c->taps,
                      c->channels * c->taps);
}

static void fill(real *to, real value, int64_t length) {
    V_EACH_VECTOR(i, n, length, v_store_part(to + i, v_set(value), n));
}

static void OJ_TYPED(to_response)(const job *j, const real *image, const real *weight, const real *bias,
                                  real *response) {
    const oj_conv *c = &j->c;
    if (j->depthwise) {
        oj_depthwise_slide(c, false, image, weight, bias, response, j->scratch);
        return;
    }
    if (j->slide.scratch_bytes) {
        slide_filters(&j->slide, image, weight, bias, response, j->packed, j->scratch);
        return;
    }
    OJ_PARALLEL_FOR(j->work)
    for (int64_t task = 0; task < j->tiles * c->groups; task++) {
        int64_t group = task % c->groups;
        region r = {0};
        for (int64_t filter = 0; bias && filter < c->filters; filter++)
            fill(own_response(j) + filter * j->stride, bias[group * c->filters + filter], j->tile);
        for (int64_t chunk = 0; chunk < j->chunks; chunk++) {
            r = region_of(j, group, chunk, task / c->groups * j->tile, c->batch * c->positions);
            OJ_TYPED(move_windows)(UNFOLD, c, r, image, own_windows(j), j->stride);
            oj_multiply(c->filters, r.end - r.begin, r.channels * c->taps, 1, weights_of(c, weight, r),
                        oj_by_rows(own_windows(j), j->stride), bias || chunk > 0,
                        oj_by_rows(own_response(j), j->stride));
        }
        move_response(j, PUT_BACK, r, response);
    }
}

static bool is_finite(const real *values, int64_t count) {
    bool finite = true;
    for (int64_t i = 0; i < count; i++) finite &= isfinite(values[i]) != 0;
    return finite;
}

/* Windows overlap, so a task has whole planes to itself: one chunk of a few images. */
static void OJ_TYPED(to_image)(const job *shared, const real *response, const real *weight, const real *bias,
                               real *image) {
    job narrowed = *shared;
    const job *j = &narrowed;
    const oj_conv *c = &j->c;
    if (j->depthwise && is_finite(weight, c->groups * c->taps)) {
        oj_depthwise_slide(c, true, response, weight, bias, image, j->scratch);
        return;
    }
    if (j->slide.scratch_bytes && is_finite(weight, c->groups * c->filters * c->channels * c->taps)) {
        slide_filters(&j->slide, response, weight, bias, image, j->packed, j->scratch);
        return;
    }
    int64_t images = oj_max(j->tile / c->positions, 1), sets = oj_ceil_div(c->batch, images);
    while (sets * c->groups * narrowed.chunks < ENOUGH_TASKS / 2 && narrowed.chunk * c->taps > 64 &&
           narrowed.chunk > 1) {
        narrowed.chunk = oj_ceil_div(narrowed.chunk, 2);
        narrowed.chunks = oj_ceil_div(c->channels, narrowed.chunk);
    }
    narrowed.tile = oj_min(j->tile, even_part(images * c->positions, j->tile, 16));
    OJ_PARALLEL_FOR(j->work + (double)(c->batch * c->groups * c->channels * c->pixels))
    for (int64_t task = 0; task < sets * c->groups * j->chunks; task++) {
        int64_t chunk = task % j->chunks, group = task / j->chunks % c->groups;
        int64_t first = task / (j->chunks * c->groups) * images, last = oj_min(first + images, c->batch);
        region r = region_of(j, group, chunk, 0, 0);
        for (int64_t n = first; n < last; n++)
            for (int64_t i = 0, channel = group * c->channels + r.first_channel; i < r.channels;
                 i++, channel++)
                fill(image + (n * c->groups * c->channels + channel) * c->pixels, bias ? bias[channel] : 0,
                     c->pixels);
        for (int64_t begin = first * c->positions; begin < last * c->positions; begin += j->tile) {
            r = region_of(j, group, chunk, begin, last * c->positions);
            oj_matrix filters = weights_of(c, weight, r);
            move_response(j, UNFOLD, r, response);
            oj_multiply(r.channels * c->taps, r.end - r.begin, c->filters, 1,
                        oj_by_columns(filters.at, filters.row), oj_by_rows(own_response(j), j->stride), false,
                        oj_by_rows(own_windows(j), j->stride));
            OJ_TYPED(move_windows)(ADD_BACK, c, r, image, own_windows(j), j->stride);
        }
    }
}

static void OJ_TYPED(to_filter)(const job *j, const real *image, const real *response, real *weight) {
    const oj_conv *c = &j->c;
    if (j->depthwise) {
        oj_depthwise_filter(c, image, response, weight, j->scratch);
        return;
    }
    if (j->filter_slide.partial_bytes) {
        slide_to_filter(&j->filter_slide, image, response, weight, j->partial, j->scratch);
        return;
    }
    int64_t weights = c->groups * c->filters * c->channels * c->taps;
    if (j->tiles == 0) fill(weight, 0, weights);
    OJ_PARALLEL_FOR(j->work)
    for (int64_t task = 0; task < j->pieces * c->groups * j->chunks; task++) {
        int64_t chunk = task % j->chunks, group = task / j->chunks % c->groups,
                piece = task / (j->chunks * c->groups);
        real *sums = j->pieces > 1 ? j->partial + piece * weights : weight;
        int64_t first = j->tiles * piece / j->pieces, last = j->tiles * (piece + 1) / j->pieces;
        for (int64_t tile = first; tile < last; tile++) {
            region r = region_of(j, group, chunk, tile * j->tile, c->batch * c->positions);
            move_response(j, UNFOLD, r, response);
            OJ_TYPED(move_windows)(UNFOLD, c, r, image, own_windows(j), j->stride);
            oj_multiply(c->filters, r.channels * c->taps, r.end - r.begin, 1,
                        oj_by_rows(own_response(j), j->stride), oj_by_columns(own_windows(j), j->stride),
                        tile > first, weights_of(c, sums, r));
        }
    }
    if (j->pieces > 1) oj_sum_rows_in_parallel(weight, j->partial, j->pieces, weights);
}

/* ---- Padding and bias ---- */

/* The element at place p of the padded axis. */
static int64_t source_of(oj_conv_mode mode, const oj_conv_axis *axis, int64_t p) {
    int64_t i = p - axis->padding, held = oj_min(oj_max(i, 0), axis->image - 1);
    if (mode == OJ_CONV_CIRCULAR) return i == held ? i : i < 0 ? i + axis->image : i - axis->image;
    return mode == OJ_CONV_REFLECT ? 2 * held - i : held;
}

static void pad_row(const oj_conv *c, bool folds, real *row, real *padded) {
    if (folds)
        oj_add_row(row, padded + c->w.padding, c->w.image);
    else
        memcpy(padded + c->w.padding, row, (size_t)c->w.image * sizeof(real));
    for (int64_t n = 0; n < c->w.padding + c->w.padding_end; n++) {
        int64_t p = n < c->w.padding ? n : n + c->w.image, source = source_of(c->mode, &c->w, p);
        if (folds)
            row[source] += padded[p];
        else
            padded[p] = row[source];
    }
}

/* Fills the job's padded image, or with `folds` adds it up into `image`. */
static void OJ_TYPED(pad_image)(const job *j, bool folds, const real *image) {
    const oj_conv *c = &j->given;
    int64_t planes = c->batch * c->groups * c->channels;
    OJ_PARALLEL_FOR(2 * planes * j->c.pixels)
    for (int64_t plane = 0; plane < planes; plane++) {
        real *pixels = (real *)image + plane * c->pixels;
        if (folds) fill(pixels, 0, c->pixels);
        for (int64_t row = 0; row < j->c.d.image * j->c.h.image; row++) {
            int64_t z = source_of(c->mode, &c->d, row / j->c.h.image),
                    y = source_of(c->mode, &c->h, row % j->c.h.image);
            pad_row(c, folds, pixels + (z * c->h.image + y) * c->w.image,
                    j->padded + plane * j->c.pixels + row * j->c.w.image);
        }
    }
}

static void sum_bias_gradient(const oj_args *args, int64_t batch, int64_t area) {
    int64_t channels = oj_count(&args->p->in[BIAS]);
    OJ_PARALLEL_FOR(batch * channels * area)
    for (int64_t channel = 0; channel < channels; channel++) {
        real sum = 0;
        for (int64_t n = 0; n < batch; n++)
            sum += oj_sum_row((const real *)args->grad_y + (n * channels + channel) * area, area);
        ((real *)args->grad[BIAS])[channel] = sum;
    }
}

/* x as the image that `j->c` describes. */
static const real *zero_padded(const job *j, const real *x) {
    if (j->given.mode == OJ_CONV_ZEROS) return x;
    OJ_TYPED(pad_image)(j, false, x);
    return j->padded;
}

static oj_status OJ_TYPED(conv)(const oj_args *args) {
    job j = job_of(args);
    if (j.c.transposed)
        OJ_TYPED(to_image)(&j, args->in[X], args->in[WEIGHT], args->in[BIAS], args->out[0]);
    else
        OJ_TYPED(to_response)
    (&j, zero_padded(&j, args->in[X]), args->in[WEIGHT], args->in[BIAS], args->out[0]);
    return OJ_OK;
}

static oj_status OJ_TYPED(conv_backward)(const oj_args *args) {
    job j = job_of(args);
    bool pads = j.given.mode != OJ_CONV_ZEROS;
    if (oj_fills_gradient(args, WEIGHT))
        OJ_TYPED(to_filter)(&j, zero_padded(&j, args->in[X]), args->grad_y, args->grad[WEIGHT]);
    if (oj_fills_gradient(args, X)) {
        OJ_TYPED(to_image)(&j, args->grad_y, args->in[WEIGHT], NULL, pads ? j.padded : args->grad[X]);
        if (pads) OJ_TYPED(pad_image)(&j, true, args->grad[X]);
    }
    if (oj_fills_gradient(args, BIAS)) sum_bias_gradient(args, j.c.batch, j.c.positions);
    return OJ_OK;
}

static oj_status OJ_TYPED(conv_transposed_backward)(const oj_args *args) {
    job j = job_of(args);
    if (oj_fills_gradient(args, WEIGHT))
        OJ_TYPED(to_filter)(&j, args->grad_y, args->in[X], args->grad[WEIGHT]);
    if (oj_fills_gradient(args, X))
        OJ_TYPED(to_response)(&j, args->grad_y, args->in[WEIGHT], NULL, args->grad[X]);
    if (oj_fills_gradient(args, BIAS)) sum_bias_gradient(args, j.c.batch, j.c.pixels);
    return OJ_OK;
}

OJ_CPU_KERNELS(conv) = {
    {"conv1d", OJ_TYPED(conv), OJ_TYPED(conv_backward), plan},
    {"conv2d", OJ_TYPED(conv), OJ_TYPED(conv_backward), plan},
    {"conv3d", OJ_TYPED(conv), OJ_TYPED(conv_backward), plan},
    {"conv_transpose1d", OJ_TYPED(conv), OJ_TYPED(conv_transposed_backward), plan},
    {"conv_transpose2d", OJ_TYPED(conv), OJ_TYPED(conv_transposed_backward), plan},
    {"conv_transpose3d", OJ_TYPED(conv), OJ_TYPED(conv_transposed_backward), plan},
    {0},
};
