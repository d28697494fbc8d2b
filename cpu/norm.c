/* A row is read from memory once, and its further passes run in the cache. Backward gathers the
 * parameters' gradients on the way, into one partial result for each piece of the batch. */
#include "ops/norm.h"
#include "cpu/normalize.h"

enum { MOST_PIECES = 64, LEAST_TERMS = 8 };

/* A row's part of each tensor, or null where there is none. */
typedef struct row {
    const real *x, *g, *weight, *bias;
    real *result;                  /* y, or grad.x */
    real *weight_sums, *bias_sums; /* of the row's piece: both or neither */
    bool streams;
} row;

static real *advanced(const void *values, int64_t by) {
    return values ? (real *)values + by : NULL;
}

/* The inputs of the row that begins at `start`. */
static row row_at(const oj_args *args, const oj_norm *norm, int64_t start, int64_t group) {
    return (row){
        .x = (const real *)args->in[OJ_NORM_X] + start,
        .weight = advanced(args->in[OJ_NORM_WEIGHT], group * norm->channels),
        .bias = advanced(args->in[OJ_NORM_BIAS], group * norm->channels),
        .streams = oj_streams_runs(norm->rows * norm->length, norm->inner == 1 ? norm->length : norm->inner)};
}

OJ_INLINE vreal weighted(vreal v, const real *weight, int64_t i, int64_t n) {
    return weight ? v * v_load_part(weight + i, n) : v;
}

OJ_INLINE vreal normalized(row r, int64_t length, oj_moments moments, int64_t i, int64_t n) {
    oj_fetch(r.x, i + length);
    vreal y = weighted((v_load_part(r.x + i, n) - moments.mean) * moments.rstd, r.weight, i, n);
    return r.bias ? y + v_load_part(r.bias + i, n) : y;
}

static oj_moments OJ_TYPED(normalize_row)(oj_norm norm, row r) {
    real mean = norm.centered ? oj_sum_run(r.x, NULL, 0, norm.length).plain / (real)norm.length : 0;
    real variance = oj_sum_run(r.x, NULL, mean, norm.length).along / (real)norm.length;
    real rstd = 1 / OJ_LIBM(sqrt)(variance + (real)norm.eps);
    oj_moments moments = {mean, rstd};
    if (norm.inner == 1) {
        V_WRITE(r.result, norm.length, r.streams, i, n, normalized(r, norm.length, moments, i, n));
    } else {
        for (int64_t c = 0, at = 0; c < norm.channels; c++, at += norm.inner) {
            oj_affine map = {mean, rstd * oj_parameter(r.weight, c, 1), oj_parameter(r.bias, c, 0)};
            oj_map_run(r.result + at, r.x + at, NULL, norm.inner, map, norm.length, r.streams);
        }
    }
    if (r.streams) v_finish_streams();
    return moments;
}

static oj_status OJ_TYPED(forward)(const oj_args *args) {
    oj_norm norm = oj_norm_of(args->p);
    oj_moments *saved = args->saved;
    OJ_PARALLEL_FOR(3 * norm.rows * norm.length)
    for (int64_t i = 0; i < norm.rows; i++) {
        row r = row_at(args, &norm, i * norm.length, i % norm.groups);
        r.result = (real *)args->out[0] + i * norm.length;
        saved[i] = OJ_TYPED(normalize_row)(norm, r);
    }
    return OJ_OK;
}

/* Where each element has parameters of its own. */
static oj_sums OJ_TYPED(sum_elements)(int64_t length, row r, oj_moments moments) {
    vreal plain = {0}, along = {0};
    V_EACH_VECTOR(i, n, length, {
        vreal g = v_load_part(r.g + i, n), h = weighted(g, r.weight, i, n);
        vreal deviation = v_load_or(r.x + i, n, moments.mean) - moments.mean;
        plain += h;
        along = v_fma(h, deviation, along);
        if (r.weight_sums) {
            oj_accumulate(r.weight_sums + i, g * (deviation * moments.rstd), n);
            oj_accumulate(r.bias_sums + i, g, n);
        }
    });
    return (oj_sums){v_sum(plain), v_sum(along)};
}

static oj_sums OJ_TYPED(sum_planes)(oj_norm norm, row r, oj_moments moments) {
    oj_sums total = {0};
    for (int64_t c = 0, at = 0; c < norm.channels; c++, at += norm.inner) {
        oj_sums plane = oj_sum_run(r.x + at, r.g + at, moments.mean, norm.inner);
        total.plain += plane.plain * oj_parameter(r.weight, c, 1);
        total.along += plane.along * oj_parameter(r.weight, c, 1);
        if (!r.weight_sums) continue;
        r.weight_sums[c] += plane.along * moments.rstd;
        r.bias_sums[c] += plane.plain;
    }
    return total;
}

OJ_INLINE vreal gradient(row r, int64_t length, oj_affine map, int64_t i, int64_t n) {
    oj_fetch(r.g, i + length);
    vreal h = weighted(v_load_part(r.g + i, n), r.weight, i, n);
    return v_fma(h, v_set(map.gain), oj_mapped(r.x, NULL, i, n, map, length));
}

static void OJ_TYPED(row_gradients)(oj_norm norm, row r, oj_moments moments) {
    oj_sums sums = norm.inner == 1 ? OJ_TYPED(sum_elements)(norm.length, r, moments)
                                   : OJ_TYPED(sum_planes)(norm, r, moments);
    if (!r.result) return;
    if (!norm.centered) sums.plain = 0;
    oj_affine map = oj_gradient_map(moments, sums, norm.length);
    if (norm.inner == 1) {
        V_WRITE(r.result, norm.length, r.streams, i, n, gradient(r, norm.length, map, i, n));
    } else {
        for (int64_t c = 0, at = 0; c < norm.channels; c++, at += norm.inner) {
            map.gain = moments.rstd * oj_parameter(r.weight, c, 1);
            oj_map_run(r.result + at, r.x + at, r.g + at, norm.inner, map, norm.length, r.streams);
        }
    }
    if (r.streams) v_finish_streams();
}

static bool wants_parameters(const oj_args *args) {
    return args->wanted & (OJ_BIT(OJ_NORM_WEIGHT) | OJ_BIT(OJ_NORM_BIAS));
}

/* The batch items in a piece: enough that the partial results are small beside x. */
static int64_t piece_size(const oj_norm *norm) {
    return oj_max(oj_ceil_div(norm->outer, MOST_PIECES), oj_ceil_div(LEAST_TERMS, oj_max(norm->inner, 1)));
}

static int64_t piece_count(const oj_norm *norm) {
    return norm->length > 0 ? oj_ceil_div(norm->outer, piece_size(norm)) : 0;
}

/* The workspace is [2, pieces, parameters]. */
static void OJ_TYPED(piece_gradients)(const oj_args *args, const oj_norm *norm, int64_t piece,
                                      int64_t group) {
    const oj_moments *saved = args->saved;
    real *weight_sums = NULL, *bias_sums = NULL;
    if (wants_parameters(args)) {
        weight_sums = (real *)args->workspace + (piece * norm->groups + group) * norm->channels;
        bias_sums = weight_sums + piece_count(norm) * norm->groups * norm->channels;
        memset(weight_sums, 0, (size_t)norm->channels * sizeof(real));
        memset(bias_sums, 0, (size_t)norm->channels * sizeof(real));
    }
    int64_t begin = piece * piece_size(norm), end = oj_min(begin + piece_size(norm), norm->outer);
    for (int64_t item = begin; item < end; item++) {
        int64_t start = (item * norm->groups + group) * norm->length;
        row r = row_at(args, norm, start, group);
        r.g = (const real *)args->grad_y + start;
        r.result = advanced(args->grad[OJ_NORM_X], start);
        r.weight_sums = weight_sums;
        r.bias_sums = bias_sums;
        OJ_TYPED(row_gradients)(*norm, r, saved[item * norm->groups + group]);
    }
}

static void OJ_TYPED(add_pieces)(real *to, const real *partials, int64_t pieces, int64_t parameters) {
    OJ_PARALLEL_FOR(pieces * parameters)
    for (int64_t i = 0; i < parameters; i += V_LANES) {
        vreal sum = {0};
        for (int64_t piece = 0; piece < pieces; piece++)
            sum += v_load_part(partials + piece * parameters + i, parameters - i);
        v_store_part(to + i, sum, parameters - i);
    }
}

static oj_status OJ_TYPED(backward)(const oj_args *args) {
    oj_norm norm = oj_norm_of(args->p);
    int64_t pieces = piece_count(&norm), parameters = norm.groups * norm.channels;
    OJ_PARALLEL_FOR(4 * norm.rows * norm.length)
    for (int64_t task = 0; task < pieces * norm.groups; task++)
        OJ_TYPED(piece_gradients)(args, &norm, task / norm.groups, task % norm.groups);
    for (int input = OJ_NORM_WEIGHT; input <= OJ_NORM_BIAS; input++) {
        if (!(args->wanted & OJ_BIT(input))) continue;
        const real *partials = advanced(args->workspace, (input - OJ_NORM_WEIGHT) * pieces * parameters);
        OJ_TYPED(add_pieces)(args->grad[input], partials, pieces, parameters);
    }
    return OJ_OK;
}

static oj_status plan(const oj_args *args, oj_support *support) {
    oj_norm norm = oj_norm_of(args->p);
    support->saved_bytes = norm.length > 0 ? (size_t)norm.rows * sizeof(oj_moments) : 0;
    if (args->call->phase == OJ_BACKWARD && wants_parameters(args))
        support->workspace_bytes =
            (size_t)(2 * piece_count(&norm) * norm.groups * norm.channels) * sizeof(real);
    return OJ_OK;
}

OJ_CPU_KERNELS(norm) = {
    {"layer_norm", OJ_TYPED(forward), OJ_TYPED(backward), plan},
    {"rms_norm", OJ_TYPED(forward), OJ_TYPED(backward), plan},
    {"group_norm", OJ_TYPED(forward), OJ_TYPED(backward), plan},
    {"instance_norm", OJ_TYPED(forward), OJ_TYPED(backward), plan},
    {0},
};
