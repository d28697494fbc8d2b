/* Results that were recorded elsewhere, judged as if a backend had just given them. */
#include "harness/check/explain.h"

void oj_check_observation(oj_check *check, const oj_observation *observation) {
    const oj_case_data *case_data = check->case_data;
    oj_oracle *oracle = &case_data->calls[0]->given;
    oj_outcome *outcome = &check->outcome;
    int count = oj_result_count(oracle->p->op);
    outcome->got = OJ_NEW(check->tensors, oj_array, count);
    outcome->judgements = OJ_NEW(check->tensors, oj_judgement, count);
    double *resolution = OJ_NEW(check->tensors, double, count);
    oj_answers answers = {
        .got = outcome->got, .arithmetic = observation->arithmetic, .resolution = resolution};
    for (int i = 0; i < count; i++) {
        const oj_tensor_spec *spec = &observation->results[i];
        if (!spec->desc.present) continue;
        check->aborted =
            !oj_case_data_values(case_data, spec, check->tensors, &outcome->got[i], check->error);
        if (check->aborted) return;
        resolution[i] = spec->resolution;
        oj_set_add(&answers.results, i);
        check->result->backward |= oj_phase_of(oracle->p->op, i) == OJ_BACKWARD;
    }
    if (oj_set_any(&oracle->grads) && !check->result->backward)
        oj_check_skip(check, "backward", "no gradient was observed");
    outcome->arithmetic = check->result->arithmetic = observation->arithmetic;
    check->aborted = !oj_judge(oracle, &answers, outcome->judgements, check->error);

    for (int i = 0; i < count && !check->aborted; i++) {
        const oj_judgement *judgement = &outcome->judgements[i];
        if (!oj_set_has(&answers.results, i)) continue;
        check->result->bound_share = fmax(check->result->bound_share, oj_bound_share(judgement));
        oj_check_count(check, &outcome->got[i].desc, judgement);
        if (judgement->verdict == OJ_PASS || !oj_check_to_host(check, &outcome->got[i], 1, check->tensors))
            continue;
        oj_finding *finding = oj_finding_of(check->records, oracle->p->op, i, &outcome->got[i], judgement);
        oj_result_add(check->result, finding);
        oj_dump_call(check, oracle, outcome->got, finding);
        oj_explain(check, oracle, &answers, i, judgement, finding);
    }
    oj_check_weigh(check);
}
