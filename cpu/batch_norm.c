/* The batch is cut into pieces that fit the cache. Each piece takes its sums around its own mean, so x is
 * read from memory once for the statistics, and the pieces are merged in double.
 *
 * A column is what has sums and a map of its own. Long planes are one column each, and are summed along
 * the plane. Short ones would leave lanes empty, so each of their elements is a column, and the lanes
 * run across channels. */
#include "ops/batch_norm.h"
#include "cpu/normalize.h"

enum { SHORTEST_PLANE = 32, PIECE_ELEMENTS = 8192, PIECE_ROWS = 128, BAND = 512, AHEAD = 1024 };

typedef struct batch {
    oj_batch_norm norm;
    bool planar, streams;
    int64_t width; /* elements in a batch item */
    int64_t columns, per_channel;
    int64_t pieces, piece_size;
    real *center, *plain, *along;       /* [pieces, columns] */
    real *mean, *slope, *offset, *gain; /* [columns]: an oj_affine for each */
    size_t workspace_bytes;
} batch;

static batch batch_of(const oj_args *args) {
    batch b = {.norm = oj_batch_norm_of(args->p)};
    b.planar = b.norm.inner >= SHORTEST_PLANE;
    b.width = b.norm.channels * b.norm.inner;
    b.streams = oj_streams_runs(b.norm.outer * b.width, b.norm.inner);
    b.per_channel = b.planar ? 1 : b.norm.inner;
    b.columns = b.norm.channels * b.per_channel;
    b.piece_size = b.planar ? oj_ceil_div(PIECE_ELEMENTS, b.norm.inner) : PIECE_ROWS;
    b.pieces = b.width > 0 ? oj_ceil_div(b.norm.outer, b.piece_size) : 0;
    real **arrays[] = {&b.center, &b.plain, &b.along, &b.mean, &b.slope, &b.offset, &b.gain};
    for (int i = 0; i < OJ_LENGTH(arrays); i++) {
        size_t count = (size_t)(b.columns * (i < 3 ? b.pieces : 1));
        *arrays[i] = oj_carve(args->workspace, &b.workspace_bytes, count * sizeof(real));
    }
    return b;
}

static int64_t items_in(const batch *b, int64_t piece) {
    return oj_min(b->piece_size, b->norm.outer - piece * b->piece_size);
}

/* These sum g around the saved mean, or where g is null, x around the piece's own mean. */

static void OJ_TYPED(sum_plane)(const batch *b, const oj_args *args, int64_t piece, int64_t channel) {
    int64_t start = piece * b->piece_size * b->width + channel * b->norm.inner,
            at = piece * b->columns + channel;
    int64_t items = items_in(b, piece), inner = b->norm.inner;
    const real *x = (const real *)args->in[OJ_NORM_X] + start, *g = args->grad_y;
    oj_sums sums;
    if (g) {
        sums = oj_sum_runs(x, g + start, b->mean[channel], items, inner, b->width);
    } else {
        b->center[at] = oj_sum_runs(x, NULL, 0, items, inner, b->width).plain / (real)(items * inner);
        sums = oj_sum_runs(x, NULL, b->center[at], items, inner, b->width);
    }
    b->plain[at] = sums.plain;
    b->along[at] = sums.along;
}

static void OJ_TYPED(sum_band)(const batch *b, const oj_args *args, int64_t piece, int64_t column) {
    int64_t begin = piece * b->piece_size * b->width + column, end = begin + items_in(b, piece) * b->width;
    int64_t at = piece * b->columns + column, count = oj_min(BAND, b->columns - column), width = b->width;
    const real *x = args->in[OJ_NORM_X], *g = args->grad_y;
    real *center = g ? b->mean + column : b->center + at, *plain = b->plain + at, *along = b->along + at;
    for (int64_t i = 0; i < count; i++) plain[i] = along[i] = 0;
    if (!g) {
        real share = 1 / (real)items_in(b, piece);
        memset(center, 0, (size_t)count * sizeof(real));
        for (int64_t row = begin; row < end; row += width)
            V_EACH_VECTOR(i, n, count, oj_accumulate(center + i, v_load_part(x + row + i, n) * share, n));
    }
    for (int64_t row = begin; row < end; row += width)
        V_EACH_VECTOR(i, n, count, {
            vreal deviation = v_load_part(x + row + i, n) - v_load_part(center + i, n);
            vreal h = g ? v_load_part(g + row + i, n) : deviation;
            oj_accumulate(plain + i, h, n);
            oj_accumulate(along + i, h * deviation, n);
        });
}

static void set_map(const batch *b, int64_t channel, oj_affine map) {
    for (int64_t i = channel * b->per_channel; i < (channel + 1) * b->per_channel; i++) {
        b->mean[i] = map.mean;
        b->slope[i] = map.slope;
        b->offset[i] = map.offset;
        b->gain[i] = map.gain;
    }
}

/* Forward and backward are each: the pieces' sums, each channel's map from those, and the maps applied. */
typedef struct phase {
    bool needs_sums;
    void (*settle)(const batch *b, const oj_args *args, int64_t channel);
    real *to;          /* null: there is nothing to apply the maps to */
    const real *x, *g; /* null leaves the term out */
} phase;

static void OJ_TYPED(map_item)(batch b, phase ph, int64_t item) {
    int64_t start = item * b.width;
    V_EACH_VECTOR(i, n, b.width, {
        vreal value = v_load_part(b.offset + i, n);
        if (ph.x) {
            vreal deviation = v_load_part(ph.x + start + i, n) - v_load_part(b.mean + i, n);
            value = v_fma(deviation, v_load_part(b.slope + i, n), value);
        }
        if (ph.g) value = v_fma(v_load_part(ph.g + start + i, n), v_load_part(b.gain + i, n), value);
        v_store_part(ph.to + start + i, value, n);
    });
}

/* `ahead` leads to what the same thread reads soon after. */
static void OJ_TYPED(map_plane)(const batch *b, const phase *ph, int64_t item, int64_t c, int64_t ahead) {
    int64_t at = item * b->width + c * b->norm.inner;
    oj_affine map = {b->mean[c], b->slope[c], b->offset[c], b->gain[c]};
    oj_map_run(ph->to + at, ph->x ? ph->x + at : NULL, ph->g ? ph->g + at : NULL, b->norm.inner, map, ahead,
               b->streams);
    if (b->streams) v_finish_streams();
}

/* Each thread takes whole channels, which it finds in the cache the second time. The results are those
 * of run_in_steps, bit for bit. */
static void OJ_TYPED(run_by_channel)(const batch *b, const oj_args *args, const phase *ph) {
    OJ_PARALLEL_FOR(3 * b->norm.outer * b->width)
    for (int64_t c = 0; c < b->norm.channels; c++) {
        for (int64_t piece = 0; piece < b->pieces; piece++) OJ_TYPED(sum_plane)(b, args, piece, c);
        ph->settle(b, args, c);
        for (int64_t item = 0; ph->to && item < b->norm.outer; item++)
            OJ_TYPED(map_plane)(b, ph, item, c, b->norm.inner);
    }
}

static void OJ_TYPED(run_in_steps)(const batch *b, const oj_args *args, const phase *ph) {
    int64_t abreast = b->planar ? b->columns : oj_ceil_div(b->columns, BAND);
    int64_t tasks = ph->needs_sums ? b->pieces * abreast : 0, elements = b->norm.outer * b->width;
    OJ_PARALLEL_FOR(tasks > 0 ? 2 * elements : 0)
    for (int64_t task = 0; task < tasks; task++) {
        if (b->planar)
            OJ_TYPED(sum_plane)(b, args, task / abreast, task % abreast);
        else
            OJ_TYPED(sum_band)(b, args, task / abreast, task % abreast * BAND);
    }
    OJ_PARALLEL_FOR(8 * b->pieces * b->columns)
    for (int64_t c = 0; c < b->norm.channels; c++) ph->settle(b, args, c);
    if (!ph->to || elements == 0) return;
    OJ_PARALLEL_FOR(2 * elements)
    for (int64_t task = 0; task < b->norm.outer * (b->planar ? b->columns : 1); task++) {
        if (b->planar)
            OJ_TYPED(map_plane)(b, ph, task / b->columns, task % b->columns, AHEAD);
        else
            OJ_TYPED(map_item)(*b, *ph, task);
    }
}

static oj_status run(const batch *b, const oj_args *args, phase ph) {
    int64_t threads = oj_cpu_threads_for(3 * (double)(b->norm.outer * b->width));
    bool shares_evenly = b->norm.channels % threads == 0 || b->norm.channels >= 2 * threads;
    if (b->planar && ph.needs_sums && shares_evenly)
        OJ_TYPED(run_by_channel)(b, args, &ph);
    else
        OJ_TYPED(run_in_steps)(b, args, &ph);
    return OJ_OK;
}

typedef struct statistics {
    double mean, variance;
} statistics;

/* Moves each piece's sums from its own center to the first one's, and from there to the mean. */
static statistics merge_pieces(const batch *b, int64_t channel) {
    double count = (double)b->norm.count, origin = b->center[channel * b->per_channel], plain = 0,
           squares = 0;
    for (int pass = 0; pass < 2; pass++) {
        origin += plain / count;
        plain = squares = 0;
        for (int64_t piece = 0; piece < b->pieces; piece++) {
            double terms = (double)(items_in(b, piece) * (b->planar ? b->norm.inner : 1));
            int64_t first = piece * b->columns + channel * b->per_channel;
            for (int64_t at = first; at < first + b->per_channel; at++) {
                double shift = b->center[at] - origin;
                plain += b->plain[at] + terms * shift;
                squares += b->along[at] + shift * (2 * b->plain[at] + terms * shift);
            }
        }
    }
    return (statistics){origin, squares < 0 ? 0 : squares / count};
}

static void update_running(const oj_args *args, const oj_batch_norm *norm, int64_t c, statistics s) {
    const real *mean = args->in[OJ_RUNNING_MEAN], *variance = args->in[OJ_RUNNING_VAR];
    real *new_mean = args->out[OJ_NEW_RUNNING_MEAN], *new_variance = args->out[OJ_NEW_RUNNING_VAR];
    double share = norm->count > 0 ? norm->momentum : 0, count = (double)norm->count;
    new_mean[c] = (real)((1 - share) * mean[c] + share * s.mean);
    new_variance[c] = (real)((1 - share) * variance[c] + share * s.variance * count / (count - 1));
}

static oj_moments moments_of(statistics s, double eps) {
    return (oj_moments){(real)s.mean, (real)(1 / sqrt(s.variance + eps))};
}

/* Inference saves nothing: backward goes to the running statistics again. */
static oj_moments moments_at(const oj_args *args, const oj_batch_norm *norm, int64_t c) {
    if (norm->training) return ((const oj_moments *)args->saved)[c];
    const real *mean = args->in[OJ_RUNNING_MEAN], *variance = args->in[OJ_RUNNING_VAR];
    return moments_of((statistics){mean[c], variance[c]}, norm->eps);
}

static void settle_forward(const batch *b, const oj_args *args, int64_t c) {
    statistics s = b->norm.training && b->pieces > 0 ? merge_pieces(b, c) : (statistics){0};
    if (args->p->out[OJ_NEW_RUNNING_MEAN].present) update_running(args, &b->norm, c, s);
    if (b->pieces == 0) return;
    if (b->norm.training) ((oj_moments *)args->saved)[c] = moments_of(s, b->norm.eps);
    oj_moments moments = moments_at(args, &b->norm, c);
    real slope = moments.rstd * oj_parameter(args->in[OJ_NORM_WEIGHT], c, 1);
    set_map(b, c, (oj_affine){moments.mean, slope, oj_parameter(args->in[OJ_NORM_BIAS], c, 0)});
}

static oj_status OJ_TYPED(forward)(const oj_args *args) {
    batch b = batch_of(args);
    return run(&b, args, (phase){b.norm.training, settle_forward, args->out[0], args->in[OJ_NORM_X]});
}

static oj_sums add_pieces(const batch *b, int64_t channel) {
    double plain = 0, along = 0;
    for (int64_t piece = 0; piece < b->pieces; piece++) {
        int64_t first = piece * b->columns + channel * b->per_channel;
        for (int64_t at = first; at < first + b->per_channel; at++) {
            plain += b->plain[at];
            along += b->along[at];
        }
    }
    return (oj_sums){(real)plain, (real)along};
}

static bool backward_needs_sums(const batch *b, const oj_args *args) {
    return b->norm.training || args->grad[OJ_NORM_WEIGHT] || args->grad[OJ_NORM_BIAS];
}

static void settle_backward(const batch *b, const oj_args *args, int64_t c) {
    real *grad_weight = args->grad[OJ_NORM_WEIGHT], *grad_bias = args->grad[OJ_NORM_BIAS];
    oj_moments moments = b->pieces > 0 ? moments_at(args, &b->norm, c) : (oj_moments){0};
    oj_sums sums = backward_needs_sums(b, args) ? add_pieces(b, c) : (oj_sums){0};
    if (grad_weight) grad_weight[c] = sums.along * moments.rstd;
    if (grad_bias) grad_bias[c] = sums.plain;
    real weight = oj_parameter(args->in[OJ_NORM_WEIGHT], c, 1);
    oj_sums weighted = {sums.plain * weight, sums.along * weight};
    oj_affine map = b->norm.training ? oj_gradient_map(moments, weighted, b->norm.count) : (oj_affine){0};
    map.gain = moments.rstd * weight;
    set_map(b, c, map);
}

static oj_status OJ_TYPED(backward)(const oj_args *args) {
    batch b = batch_of(args);
    for (int64_t c = 0; c < b.norm.channels && b.pieces > 0; c++)
        set_map(&b, c, (oj_affine){moments_at(args, &b.norm, c).mean});
    const real *x = b.norm.training ? args->in[OJ_NORM_X] : NULL;
    return run(
        &b, args,
        (phase){backward_needs_sums(&b, args), settle_backward, args->grad[OJ_NORM_X], x, args->grad_y});
}

static oj_status plan(const oj_args *args, oj_support *support) {
    batch b = batch_of(args);
    support->saved_bytes = b.norm.training && b.pieces > 0 ? (size_t)b.norm.channels * sizeof(oj_moments) : 0;
    support->workspace_bytes = b.workspace_bytes;
    return OJ_OK;
}

OJ_CPU_KERNELS(batch_norm) = {{"batch_norm", OJ_TYPED(forward), OJ_TYPED(backward), plan}, {0}};
