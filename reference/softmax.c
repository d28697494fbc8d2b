#include "ops/softmax.h"
#include "reference/logits.h"

static int64_t line_count(const oj_problem *p) {
    oj_lines lines = oj_softmax_lines(p);
    return lines.outer * lines.inner;
}

/* What a kernel may store of a line. */
static double statistic(const oj_ref *ref, int64_t line) {
    double sum = oj_sum_of_powers(&ref->in[OJ_SOFTMAX_X], oj_softmax_lines(ref->p), line);
    return ref->p->op->tag == OJ_SOFTMAX ? sum : log(sum);
}

static const void *prepare(oj_ref *ref) {
    double *common = OJ_NEW(ref->scratch, double, 1);
    *common = oj_common_share(ref, line_count(ref->p), statistic);
    return common;
}

static oj_logits logits_of(const oj_ref *ref) {
    return oj_logits_of(ref, &ref->in[OJ_SOFTMAX_X], oj_softmax_lines(ref->p),
                        ref->p->op->tag == OJ_LOG_SOFTMAX, *(const double *)ref->shared);
}

static void forward(oj_ref *ref, int64_t begin, int64_t end) {
    oj_logits logits = logits_of(ref);
    oj_strip y;
    for (int64_t line = begin; line < end; line++) {
        oj_measure_line(&logits, line);
        OJ_EACH_PIECE (piece, logits.lines.length) {
            oj_softmax_strip(&logits, piece, &y);
            oj_put_strip(ref, 0, &y, logits.elements, piece);
        }
    }
}

/* A piece of the gradient's operands. */
typedef struct operands {
    oj_strip g, y, t;
    double of_g; /* its extent */
} operands;

OJ_ON_VECTORS static void multiply_all(const oj_rounding *given, operands *o, int64_t count) {
    OJ_ALONG_STRIP(
        given, o->of_g * oj_strip_extent(&o->y, count), count,
        oj_strip_set(&o->t, j, oj_softmax_term(how, false, oj_strip_at(&o->g, j), oj_strip_at(&o->y, j))));
}

/* Returns the terms. */
static const oj_strip *read_operands(const oj_ref *ref, const oj_logits *logits, oj_piece piece, bool with_y,
                                     operands *o) {
    o->of_g = oj_get_strip(ref->how, &o->g, ref->upstream, logits->elements, piece);
    if (with_y) {
        oj_softmax_strip(logits, piece, &o->y);
        oj_store_strip(ref->how, &o->y, piece.count);
    }
    if (logits->logarithmic) return &o->g;
    multiply_all(ref->how, o, piece.count);
    return &o->t;
}

/* In the place of the probabilities `p`. */
OJ_ON_VECTORS static void differentiate_all(const oj_rounding *given, double logarithmic, const operands *o,
                                            const oj_strip *t, oj_ball total, int64_t count, oj_strip *p) {
    const double reach = oj_strip_extent(t, count) + oj_strip_extent(p, count) * oj_extent_of(total);
    OJ_ALONG_STRIP(
        given, reach, count,
        oj_strip_set(p, j,
                     oj_softmax_gradient(how, oj_flag_in_lane(logarithmic, j), oj_strip_at(&o->g, j),
                                         oj_strip_at(t, j), oj_strip_at(p, j), oj_ball_in_lane(total, j))));
}

static void backward(oj_ref *ref, int64_t begin, int64_t end) {
    const oj_rounding *how = ref->how;
    oj_logits logits = logits_of(ref);
    const bool logarithmic = logits.logarithmic;
    operands o;
    for (int64_t line = begin; line < end; line++) {
        oj_measure_line(&logits, line);
        oj_sum sum = {0};
        OJ_EACH_PIECE (piece, logits.lines.length)
            oj_add_strip(how, &sum, read_operands(ref, &logits, piece, !logarithmic, &o), piece.count);
        const oj_ball total = oj_total_of_softmax_terms(how, &logits.line.range, &sum);
        OJ_EACH_PIECE (piece, logits.lines.length) {
            const oj_strip *t = read_operands(ref, &logits, piece, true, &o);
            oj_strip *p = logarithmic ? &o.t : &o.y;
            if (logarithmic) oj_exp_strip(how, &o.y, NULL, piece.count, p);
            differentiate_all(how, logarithmic, &o, t, total, piece.count, p);
            oj_put_strip(ref, OJ_GRAD(OJ_SOFTMAX_X), p, logits.elements, piece);
        }
    }
}

const oj_reference oj_references_softmax[] = {
    {"softmax",
     {{OJ_FORWARD_RESULTS, line_count, forward, prepare},
      {OJ_BACKWARD_RESULTS, line_count, backward, prepare}}},
    {"log_softmax",
     {{OJ_FORWARD_RESULTS, line_count, forward, prepare},
      {OJ_BACKWARD_RESULTS, line_count, backward, prepare}}},
    {0},
};
