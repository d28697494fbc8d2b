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
    oj_lines lines = logits.lines;
    oj_ball *y = OJ_NEW(ref->scratch, oj_ball, lines.length);
    for (int64_t line = begin; line < end; line++) {
        int64_t start = oj_line_start(&lines, line);
        oj_softmax_line(&logits, line, y);
        for (int64_t k = 0; k < lines.length; k++) oj_put(ref, 0, start + k * lines.inner, y[k]);
    }
}

OJ_INNER_LOOP static void backward(oj_ref *ref, int64_t begin, int64_t end) {
    const oj_rounding *how = ref->how;
    oj_logits logits = logits_of(ref);
    oj_lines lines = logits.lines;
    const bool logarithmic = logits.logarithmic;
    oj_ball *y = OJ_NEW(ref->scratch, oj_ball, lines.length),
            *t = OJ_NEW(ref->scratch, oj_ball, lines.length);
    for (int64_t line = begin; line < end; line++) {
        int64_t start = oj_line_start(&lines, line);
        const oj_logit_range range = oj_softmax_line(&logits, line, y);
        oj_sum sum = {0};
        for (int64_t k = 0; k < lines.length; k++) {
            oj_ball g = oj_get(how, ref->upstream, start + k * lines.inner);
            y[k] = oj_stored(how, y[k]);
            t[k] = oj_softmax_term(how, logarithmic, g, y[k]);
            oj_sum_add(how, &sum, t[k]);
        }
        const oj_ball total = oj_total_of_softmax_terms(how, &range, &sum);
        for (int64_t k = 0, i = start; k < lines.length; k++, i += lines.inner)
            oj_put(ref, OJ_GRAD(OJ_SOFTMAX_X), i,
                   oj_softmax_gradient(how, logarithmic, oj_get(how, ref->upstream, i), t[k],
                                       logarithmic ? oj_exp(how, y[k]) : y[k], total));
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
