/* A slice is a position, or the one reduced loss. */
#include "reference/cross_entropy_rules.h"
#include "reference/logits.h"

/* What all positions share. */
typedef struct batch {
    oj_loss loss;
    double common;   /* see oj_shared: of the logarithms of the lines' sums */
    oj_ball divisor; /* of the mean */
} batch;

static oj_logits logits_of(const oj_ref *ref) {
    const batch *b = ref->shared;
    return oj_logits_of(ref, &ref->in[OJ_LOSS_X], oj_loss_lines(ref->p), true, b->common);
}

static int64_t position_count(const oj_problem *p) {
    return oj_count(&p->in[OJ_LOSS_TARGET]);
}

static double log_sum(const oj_ref *ref, int64_t position) {
    return log(oj_sum_of_powers(&ref->in[OJ_LOSS_X], oj_loss_lines(ref->p), position));
}

static const void *prepare(oj_ref *ref) {
    batch *b = OJ_NEW(ref->scratch, batch, 1);
    *b = (batch){oj_loss_of(ref), oj_common_share(ref, position_count(ref->p), log_sum)};
    oj_sum weights = {0};
    for (int64_t position = 0; position < position_count(ref->p); position++)
        if (oj_label_at(&b->loss, position) >= 0 || oj_label_is_in_doubt(&b->loss, position))
            oj_sum_add(ref->how, &weights, oj_divisor_term(&b->loss, position));
    b->divisor = oj_divisor_from(ref->how, &weights);
    return b;
}

/* `l` is scratch for one line. */
static oj_loss_terms terms_at(const oj_loss *loss, const oj_logits *logits, int64_t position, oj_ball *l) {
    oj_loss_terms terms;
    if (!oj_needs_logits(loss, position, &terms)) return terms;
    oj_softmax_line(logits, position, l);
    oj_sum all = {0};
    for (int64_t c = 0; c < loss->classes && loss->smoothing > 0; c++)
        oj_sum_add(&loss->how, &all, oj_class_term(loss, c, l[c]));
    const int64_t label = oj_label_at(loss, position);
    return oj_terms_of_position(loss, label, l[label], &all);
}

static oj_loss_terms reduce(const oj_ref *ref, const oj_logits *logits, oj_ball *l) {
    const batch *b = ref->shared;
    oj_sum picked = {0}, spread = {0};
    for (int64_t position = 0; position < position_count(ref->p); position++) {
        oj_loss_terms t = terms_at(&b->loss, logits, position, l);
        oj_sum_add(ref->how, &picked, t.picked);
        oj_sum_add(ref->how, &spread, t.spread);
    }
    return oj_reduced_terms(&b->loss, &picked, &spread, b->divisor);
}

static int64_t loss_count(const oj_problem *p) {
    return oj_count(&p->out[0]);
}

static void forward(oj_ref *ref, int64_t begin, int64_t end) {
    const oj_loss *loss = &((const batch *)ref->shared)->loss;
    oj_logits logits = logits_of(ref);
    oj_ball *l = OJ_NEW(ref->scratch, oj_ball, loss->classes);
    for (int64_t i = begin; i < end; i++)
        oj_put(ref, 0, i,
               oj_loss_from(loss, loss->reduction == OJ_LOSS_NONE ? terms_at(loss, &logits, i, l)
                                                                  : reduce(ref, &logits, l)));
}

static oj_position_gradient gradient_at(const batch *b, int64_t position) {
    const oj_loss *loss = &b->loss;
    oj_position_gradient a = oj_gradient_of_position(loss, position, b->divisor);
    if (a.label < 0 || !(loss->smoothing > 0)) return a;
    oj_sum sum = {0};
    double weights = 0;
    for (int64_t c = 0; c < loss->classes; c++) {
        oj_sum_add(&loss->how, &sum, oj_gradient_of_class(loss, &a, c));
        weights += oj_reach_of_weight(loss, c);
    }
    a.total = oj_total_of_classes(&loss->how, &sum, weights);
    return a;
}

static void backward(oj_ref *ref, int64_t begin, int64_t end) {
    const oj_rounding *how = ref->how;
    const batch *b = ref->shared;
    oj_logits logits = logits_of(ref);
    oj_lines lines = logits.lines;
    oj_ball *l = OJ_NEW(ref->scratch, oj_ball, lines.length);
    for (int64_t position = begin; position < end; position++) {
        const int64_t start = oj_line_start(&lines, position);
        const oj_logit_range range = oj_softmax_line(&logits, position, l);
        const bool defined = oj_has_gradient(&b->loss, position, &range);
        const oj_position_gradient a = gradient_at(b, position);
        for (int64_t c = 0; c < lines.length; c++)
            oj_put(ref, OJ_GRAD(OJ_LOSS_X), start + c * lines.inner,
                   defined ? oj_logit_gradient(how, oj_exp(how, oj_stage(how, l[c])), a.total,
                                               oj_gradient_of_class(&b->loss, &a, c))
                           : oj_unspecified());
    }
}

const oj_reference oj_references_cross_entropy[] = {
    {"cross_entropy",
     {{OJ_FORWARD_RESULTS, loss_count, forward, prepare},
      {OJ_BACKWARD_RESULTS, position_count, backward, prepare}}},
    {0},
};
