/* sum, mean, amax, argmax, cumsum, softmax and cross_entropy. */
#include "ops/cross_entropy.h"
#include "ops/cumsum.h"
#include "ops/reduce.h"
#include "ops/softmax.h"
#include "planted/host/terms.h"

#include <float.h>

enum { SUM_PIECE = 64, SCAN_BLOCK = 1024, USUAL_CLASSES = 256 };

static double sum_of(const oj_terms *r, int64_t result, int64_t begin, int64_t end) {
    double sum = 0;
    for (int64_t k = begin; k < oj_min(end, r->terms); k++) sum += oj_term(r, result, k);
    return sum;
}

/* The pieces of a sum are handed out in turn, from a cursor that each call must reset. */
static oj_status sum(const oj_args *args) {
    static int64_t cursor;
    cursor = oj_has_bug(args, "sum-rotating-order") ? cursor + 1 : 0;
    oj_terms r = oj_terms_of(args);
    bool narrow = oj_has_bug(args, "sum-half-accumulator");
    if (r.terms == 0 && oj_has_bug(args, "sum-skips-empty-axis")) return OJ_OK;
    float *y = args->out[0];
    for (int64_t i = 0, pieces = oj_ceil_div(r.terms, SUM_PIECE); i < r.results; i++) {
        y[i] = 0;
        for (int64_t turn = 0; turn < pieces; turn++) {
            int64_t begin = (cursor + turn) % pieces * SUM_PIECE;
            y[i] += (float)sum_of(&r, i, begin, begin + SUM_PIECE);
            if (narrow) y[i] = (float)oj_round_to(args->p->dtype, y[i]);
        }
    }
    return OJ_OK;
}

/* A counter of that dtype stops where adding 1 no longer changes it. */
static double counted_in(oj_dtype dtype, int64_t terms) {
    double count = 0;
    for (int64_t k = 0; k < terms; k++) count = oj_round_to(dtype, count + 1);
    return count;
}

static oj_status mean_forward(const oj_args *args) {
    oj_terms r = oj_terms_of(args);
    bool narrow = args->p->dtype == OJ_F16 && oj_has_bug(args, "mean-counts-in-f16");
    double count = counted_in(narrow ? OJ_F16 : OJ_F64, r.terms);
    float *y = args->out[0];
    for (int64_t i = 0; i < r.results; i++) y[i] = sum_of(&r, i, 0, r.terms) / count;
    return OJ_OK;
}

static oj_status mean_backward(const oj_args *args) {
    oj_terms r = oj_terms_of(args);
    bool narrow = args->p->dtype == OJ_BF16 && oj_has_bug(args, "mean-gradient-counts-in-bf16");
    double count = counted_in(narrow ? OJ_BF16 : OJ_F64, r.terms);
    const float *upstream = args->grad_y;
    float *grad = args->grad[0];
    for (int64_t i = 0; i < r.results * r.terms; i++)
        grad[i] = upstream[oj_batch_source(&r.kept, r.all, i)] / count;
    return OJ_OK;
}

static oj_status amax(const oj_args *args) {
    oj_terms r = oj_terms_of(args);
    float *y = args->out[0], lowest = oj_has_bug(args, "amax-starts-finite") ? -FLT_MAX : -INFINITY;
    bool forgets = oj_has_bug(args, "amax-forgets-nan");
    for (int64_t i = 0; i < r.results; i++) {
        y[i] = lowest;
        for (int64_t k = 0; k < r.terms && (forgets || !isnan(y[i])); k++)
            if (!(oj_term(&r, i, k) <= y[i])) y[i] = oj_term(&r, i, k);
    }
    return OJ_OK;
}

/* One pass finds the largest number, and a second one any NaN. */
static oj_status argmax(const oj_args *args) {
    oj_terms r = oj_terms_of(args);
    int64_t *y = args->out[0], searched = r.terms - oj_has_bug(args, "argmax-misses-last-nan");
    bool takes_last = oj_has_bug(args, "argmax-last-tie");
    for (int64_t i = 0; i < r.results; i++) {
        y[i] = 0;
        for (int64_t k = 1; k < r.terms; k++) {
            float value = oj_term(&r, i, k), best = oj_term(&r, i, y[i]);
            if (value > best || (takes_last && value == best)) y[i] = k;
        }
        for (int64_t k = searched - 1; k >= 0; k--)
            if (isnan(oj_term(&r, i, k))) y[i] = k;
    }
    return OJ_OK;
}

static oj_status cumsum(const oj_args *args) {
    oj_lines lines = oj_cumsum_lines(args->p);
    bool drops_carry = oj_has_bug(args, "cumsum-drops-carry");
    bool looks_back = oj_has_bug(args, "cumsum-underruns") && lines.inner == 1;
    for (int64_t line = 0; line < lines.outer * lines.inner; line++) {
        const float *x = (const float *)args->in[0] + oj_line_start(&lines, line);
        volatile float *y = (float *)args->out[0] + oj_line_start(&lines, line);
        for (int64_t i = 0; i < lines.length; i++) {
            bool starts = drops_carry ? i % SCAN_BLOCK == 0 : i == 0;
            float before = looks_back || !starts ? y[(i - 1) * lines.inner] : 0;
            y[i * lines.inner] = (starts ? 0 : before) + x[i * lines.inner];
        }
    }
    return OJ_OK;
}

/* The largest logit of a line, and the sum of exp(logit - largest). */
typedef struct normalizer {
    double top, sum;
} normalizer;

/* In one pass, which rescales the sum whenever the largest logit grows. */
static normalizer normalizer_of(const float *x, const oj_lines *lines, bool skips_masked) {
    normalizer n = {-INFINITY, 0};
    for (int64_t i = 0; i < lines->length; i++) {
        double logit = x[i * lines->inner], top = fmax(n.top, logit);
        if (skips_masked && logit == -INFINITY) continue;
        n = (normalizer){top, n.sum * exp(n.top - top) + exp(logit - top)};
    }
    return n;
}

static oj_status softmax(const oj_args *args) {
    oj_lines lines = oj_softmax_lines(args->p);
    float *powers = args->workspace;
    bool shifts = !oj_has_bug(args, "softmax-no-shift"), skips = !oj_has_bug(args, "softmax-masked-start");
    for (int64_t line = 0; line < lines.outer * lines.inner; line++) {
        const float *x = (const float *)args->in[0] + oj_line_start(&lines, line);
        float *y = (float *)args->out[0] + oj_line_start(&lines, line);
        normalizer n = normalizer_of(x, &lines, skips);
        double shift = shifts ? n.top : 0, sum = n.sum * exp(n.top - shift);
        for (int64_t i = 0; i < lines.length; i++) powers[i] = exp(x[i * lines.inner] - shift);
        for (int64_t i = 0; i < lines.length; i++) y[i * lines.inner] = powers[i] / sum;
    }
    return OJ_OK;
}

static oj_status plan_softmax(const oj_args *args, oj_support *support) {
    int64_t length =
        oj_has_bug(args, "softmax-short-scratch") ? USUAL_CLASSES : oj_softmax_lines(args->p).length;
    support->workspace_bytes = (size_t)length * sizeof(float);
    return OJ_OK;
}

static double loss_at(const oj_args *args, const oj_lines *lines, int64_t line, int64_t target) {
    const float *x = (const float *)args->in[OJ_LOSS_X] + oj_line_start(lines, line);
    const float *weight = args->in[OJ_LOSS_WEIGHT];
    const float *smoothing_weight = oj_has_bug(args, "loss-smooths-unweighted") ? NULL : weight;
    normalizer n = normalizer_of(x, lines, true);
    double smoothing = oj_float(args->p, OJ_LOSS_SMOOTHING), log_sum = log(n.sum);
    double loss =
        (1 - smoothing) * (weight ? weight[target] : 1) * (n.top - x[target * lines->inner] + log_sum);
    for (int64_t c = 0; smoothing > 0 && c < lines->length; c++)
        loss += smoothing / lines->length * (smoothing_weight ? smoothing_weight[c] : 1) *
                (n.top - x[c * lines->inner] + log_sum);
    return loss;
}

static oj_status cross_entropy(const oj_args *args) {
    oj_lines lines = oj_loss_lines(args->p);
    const int64_t *targets = args->in[OJ_LOSS_TARGET];
    const float *weight = args->in[OJ_LOSS_WEIGHT];
    int64_t kind = oj_int(args->p, OJ_LOSS_REDUCTION);
    float *y = args->out[0];
    double total = 0, count = 0, ignored_count = oj_has_bug(args, "loss-counts-ignored");
    for (int64_t line = 0; line < lines.outer * lines.inner; line++) {
        bool ignored = targets[line] == oj_int(args->p, OJ_LOSS_IGNORE_INDEX);
        double loss = ignored ? 0 : loss_at(args, &lines, line, targets[line]);
        if (kind == OJ_LOSS_NONE) y[line] = loss;
        total += loss;
        if (line % SUM_PIECE == SUM_PIECE - 1 && oj_has_bug(args, "loss-half-accumulator"))
            total = oj_round_to(args->p->dtype, total);
        count += ignored ? ignored_count : weight ? weight[targets[line]] : 1;
    }
    if (kind != OJ_LOSS_NONE) *y = kind == OJ_LOSS_MEAN ? total / count : total;
    return OJ_OK;
}

const oj_kernel oj_planted_reductions[] = {
    {"sum", sum, NULL, oj_takes_floats,
     OJ_BUGS("sum-rotating-order", "sum-skips-empty-axis", "sum-half-accumulator")},
    {"mean", mean_forward, mean_backward, OJ_BUGS("mean-counts-in-f16", "mean-gradient-counts-in-bf16")},
    {"amax", amax, NULL, oj_takes_floats, OJ_BUGS("amax-starts-finite", "amax-forgets-nan")},
    {"argmax", argmax, NULL, oj_takes_floats, OJ_BUGS("argmax-last-tie", "argmax-misses-last-nan")},
    {"cumsum", cumsum, NULL, oj_takes_floats, OJ_BUGS("cumsum-drops-carry", "cumsum-underruns")},
    {"softmax", softmax, NULL, plan_softmax,
     OJ_BUGS("softmax-no-shift", "softmax-masked-start", "softmax-short-scratch")},
    {"cross_entropy", cross_entropy,
     OJ_BUGS("loss-counts-ignored", "loss-smooths-unweighted", "loss-half-accumulator")},
    {0},
};
