/* Where y scales with an input x, <y, grad.y> equals <x, grad.x>. Elements that are each within
 * their bounds satisfy that already, unless one lies at a tie: there forward and backward may each
 * be right alone and yet have taken different sides. */
#include "harness/check/examine.h"
#include "harness/check/probes.h"
#include "judge/survey.h"

/* The inner product of a result with `weights`, and the most that rounding can have moved it. */
static bool inner_product(oj_trial *t, int result, oj_array weights, oj_ball *product) {
    oj_array *got = &t->got[result];
    oj_arena scratch = {0};
    oj_survey survey;
    oj_answers answers = {.got = t->got, .arithmetic = t->support[OJ_FORWARD].arithmetic};
    if (oj_phase_of(t->oracle->p->op, result) == OJ_BACKWARD)
        answers.arithmetic |= t->support[OJ_BACKWARD].arithmetic;
    t->check->aborted = !oj_survey_make(&survey, NULL, &scratch, t->oracle, &answers, result,
                                        &t->judgements[result], t->check->error);
    long double sum = 0, magnitude = 0, radius = 0;
    bool ok =
        oj_check_to_host(t->check, got, 1, t->arena) && oj_check_to_host(t->check, &weights, 1, &scratch);
    int64_t count = ok ? oj_count(&got->desc) : 0;
    for (int64_t i = 0; i < count; i++) {
        long double value = oj_at(got, i), weight = oj_at(&weights, i);
        sum += value * weight;
        magnitude += fabsl(value * weight);
        /* Two radii, since the ball of a value between two sides is centred on the value itself. */
        radius += fabsl(weight) * (2 * oj_at(&survey.radius, i) + oj_ulp(got->desc.dtype, oj_at(got, i)) / 2);
    }
    oj_arena_free(&scratch);
    *product = oj_around((double)sum, (double)(radius + magnitude * (long double)count * 0x1p-53L));
    return !t->check->aborted && oj_is_finite(*product);
}

static void compare_sides(oj_trial *t, int input) {
    int grad = oj_gradient_of(t->oracle->p->op, input);
    const oj_judgement *y = &t->judgements[0], *gradient = &t->judgements[grad];
    if (y->verdict || gradient->verdict || y->at_jumps + gradient->at_jumps == 0) return;
    oj_ball forward, backward;
    if (!inner_product(t, 0, t->oracle->upstream[0], &forward) ||
        !inner_product(t, grad, t->oracle->in[input], &backward))
        return;
    if (fabs(forward.v - backward.v) <= forward.r + backward.r) return;

    oj_arena *records = t->check->records;
    const oj_op *op = t->oracle->p->op;
    oj_finding *finding = OJ_NEW(records, oj_finding, 1);
    *finding = (oj_finding){
        .verdict = OJ_MISMATCH, .phase = OJ_BACKWARD, .tensor = oj_result_name(records, op, grad)};
    finding->message =
        oj_format(records,
                  "backward took another side of a tie than forward: <%s, grad.%s> is %.9g and <%s, %s> is "
                  "%.9g, which rounding can set only %.3g apart",
                  op->outputs[0].name, op->outputs[0].name, forward.v, op->inputs[input].name,
                  finding->tensor, backward.v, forward.r + backward.r);
    oj_trial_sign(t, finding)->probe = OJ_PROBE_ADJOINT;
    oj_record(t, finding);
}

bool oj_probe_adjoint(oj_trial *t) {
    const oj_problem *p = t->oracle->p;
    oj_set scaling = {0};
    for (int i = 0; i < p->op->input_count; i++) {
        if (p->in[i].present && (p->op->inputs[i].flags & OJ_ADDEND)) return false;
        if (t->got[oj_gradient_of(p->op, i)].data && (p->op->inputs[i].flags & OJ_HOMOGENEOUS))
            oj_set_add(&scaling, i);
    }
    OJ_FOR_EACH(i, &scaling)
    if (!t->check->aborted) compare_sides(t, i);
    return oj_set_any(&scaling);
}
