/* A slice is a position, or the one reduced loss. */
#include "base/parallel.h"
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

static oj_loss_terms terms_at(const oj_loss *loss, oj_logits *logits, int64_t position) {
    oj_loss_terms terms;
    if (!oj_needs_logits(loss, position, &terms)) return terms;
    oj_measure_line(logits, position);
    oj_sum all = {0};
    oj_strip l;
    OJ_EACH_PIECE (piece, loss->smoothing > 0 ? loss->classes : 0) {
        oj_softmax_strip(logits, piece, &l);
        for (int64_t j = 0; j < piece.count; j++)
            oj_sum_add(&loss->how, &all, oj_class_term(loss, piece.first + j, oj_strip_at(&l, j)));
    }
    const int64_t label = oj_label_at(loss, position);
    oj_softmax_strip(logits, (oj_piece){label, 1}, &l);
    return oj_terms_of_position(loss, label, oj_strip_at(&l, 0), &all);
}

/* The terms of the positions from `first` on. */
typedef struct survey {
    const oj_ref *ref;
    int64_t first;
    oj_loss_terms *terms;
} survey;

static void survey_positions(void *context, int thread, int64_t begin, int64_t end) {
    (void)thread;
    const survey *s = context;
    oj_arena scratch = {0};
    oj_ref ref = *s->ref;
    ref.scratch = &scratch;
    oj_logits logits = logits_of(&ref);
    for (int64_t k = begin; k < end && !oj_is_interrupted(ref.sink); k++)
        s->terms[k] = terms_at(&((const batch *)ref.shared)->loss, &logits, s->first + k);
    oj_arena_free(&scratch);
}

static oj_loss_terms reduce(const oj_ref *ref) {
    enum { POSITIONS_AT_ONCE = 1 << 14, COST_OF_LOGIT = 32 };
    const batch *b = ref->shared;
    const int64_t positions = position_count(ref->p);
    survey s = {ref, 0, OJ_NEW(ref->scratch, oj_loss_terms, oj_min(positions, POSITIONS_AT_ONCE))};
    oj_sum picked = {0}, spread = {0};
    for (; s.first < positions; s.first += POSITIONS_AT_ONCE) {
        const int64_t count = oj_min(positions - s.first, POSITIONS_AT_ONCE);
        oj_parallel_for(count, COST_OF_LOGIT * (double)(count * b->loss.classes), survey_positions, &s);
        for (int64_t k = 0; k < count; k++) {
            oj_sum_add(ref->how, &picked, s.terms[k].picked);
            oj_sum_add(ref->how, &spread, s.terms[k].spread);
        }
    }
    return oj_reduced_terms(&b->loss, &picked, &spread, b->divisor);
}

static int64_t loss_count(const oj_problem *p) {
    return oj_count(&p->out[0]);
}

static void forward(oj_ref *ref, int64_t begin, int64_t end) {
    const oj_loss *loss = &((const batch *)ref->shared)->loss;
    oj_logits logits = logits_of(ref);
    for (int64_t i = begin; i < end; i++)
        oj_put(
            ref, 0, i,
            oj_loss_from(loss, loss->reduction == OJ_LOSS_NONE ? terms_at(loss, &logits, i) : reduce(ref)));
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

/* In the place of the probabilities `p`. */
OJ_ON_VECTORS static void differentiate_all(const oj_rounding *given, const oj_strip *a, oj_ball total,
                                            int64_t count, oj_strip *p) {
    oj_rounding unstaged = *given;
    unstaged.declared = 0;
    OJ_ALONG_STRIP(&unstaged, oj_strip_extent(p, count) * oj_extent_of(total) + oj_strip_extent(a, count),
                   count,
                   oj_strip_set(p, j, oj_logit_gradient(how, oj_strip_at(p, j), total, oj_strip_at(a, j))));
}

static void put_piece(oj_ref *ref, const oj_logits *logits, const oj_position_gradient *a, oj_piece piece) {
    const oj_loss *loss = &((const batch *)ref->shared)->loss;
    oj_strip l, p;
    oj_softmax_strip(logits, piece, &l);
    if (ref->how->declared & OJ_ROUNDS_STAGES) oj_store_strip(ref->how, &l, piece.count);
    oj_exp_strip(ref->how, &l, NULL, piece.count, &p);
    oj_fill_strip(&l, piece.count, 0);
    const bool has_label = a->label >= piece.first && a->label < piece.first + piece.count;
    for (int64_t j = 0; j < piece.count && (has_label || loss->smoothing > 0); j++)
        oj_strip_set(&l, j, oj_gradient_of_class(loss, a, piece.first + j));
    differentiate_all(ref->how, &l, a->total, piece.count, &p);
    oj_put_strip(ref, OJ_GRAD(OJ_LOSS_X), &p, logits->elements, piece);
}

static void backward(oj_ref *ref, int64_t begin, int64_t end) {
    const batch *b = ref->shared;
    oj_logits logits = logits_of(ref);
    for (int64_t position = begin; position < end; position++) {
        oj_measure_line(&logits, position);
        if (oj_has_gradient(&b->loss, position, &logits.line.range)) {
            const oj_position_gradient a = gradient_at(b, position);
            OJ_EACH_PIECE (piece, b->loss.classes) put_piece(ref, &logits, &a, piece);
        } else {
            for (int64_t c = 0; c < b->loss.classes; c++)
                oj_put(ref, OJ_GRAD(OJ_LOSS_X), logits.elements.start + c * logits.elements.step,
                       oj_unspecified());
        }
    }
}

const oj_reference oj_references_cross_entropy[] = {
    {"cross_entropy",
     {{OJ_FORWARD_RESULTS, loss_count, forward, prepare},
      {OJ_BACKWARD_RESULTS, position_count, backward, prepare}}},
    {0},
};
