/* var, logsumexp, prod and any. */
#include "ops/statistic.h"
#include "planted/host/terms.h"

static oj_status var(const oj_args *args) {
    oj_terms r = oj_terms_of(args);
    bool one_pass = oj_has_bug(args, "var-one-pass");
    for (int64_t i = 0; i < r.results; i++) {
        double sum = 0, squares = 0;
        for (int64_t k = 0; k < r.terms; k++) sum += oj_term(&r, i, k);
        double mean = sum / (double)r.terms;
        for (int64_t k = 0; k < r.terms; k++) squares += pow(oj_term(&r, i, k) - (one_pass ? 0 : mean), 2);
        if (one_pass && r.terms > 0) squares = (float)squares - (float)(sum * mean);
        ((float *)args->out[0])[i] = (float)(squares / oj_degrees_of_freedom(args->p));
    }
    return OJ_OK;
}

static oj_status logsumexp(const oj_args *args) {
    oj_terms r = oj_terms_of(args);
    bool always_shifts = oj_has_bug(args, "logsumexp-shifts-by-infinity");
    for (int64_t i = 0; i < r.results; i++) {
        double shift = -INFINITY, sum = 0;
        for (int64_t k = 0; k < r.terms; k++) shift = fmax(shift, oj_term(&r, i, k));
        if (isinf(shift) && !always_shifts) shift = 0;
        for (int64_t k = 0; k < r.terms; k++) sum += exp(oj_term(&r, i, k) - shift);
        ((float *)args->out[0])[i] = (float)(shift + log(sum));
    }
    return OJ_OK;
}

static double product_without(const oj_terms *r, int64_t result, int64_t left_out) {
    double product = 1;
    for (int64_t k = 0; k < r->terms; k++) product *= k == left_out ? 1 : oj_term(r, result, k);
    return product;
}

static oj_status prod_forward(const oj_args *args) {
    oj_terms r = oj_terms_of(args);
    for (int64_t i = 0; i < r.results; i++) ((float *)args->out[0])[i] = (float)product_without(&r, i, -1);
    return OJ_OK;
}

static oj_status prod_backward(const oj_args *args) {
    oj_terms r = oj_terms_of(args);
    bool always_divides = oj_has_bug(args, "prod-gradient-divides");
    for (int64_t i = 0; i < r.results; i++) {
        double whole = product_without(&r, i, -1), upstream = ((const float *)args->grad_y)[i];
        for (int64_t k = 0; k < r.terms; k++) {
            double rest =
                isnormal(whole) || always_divides ? whole / oj_term(&r, i, k) : product_without(&r, i, k);
            ((float *)args->grad[0])[oj_batch_copy(&r.kept, r.all, i, k)] = (float)(upstream * rest);
        }
    }
    return OJ_OK;
}

static oj_status any(const oj_args *args) {
    oj_terms r = oj_terms_of(args);
    bool compares = oj_has_bug(args, "any-misses-nan");
    uint8_t *y = args->out[0];
    for (int64_t i = 0; i < r.results; i++) {
        y[i] = false;
        for (int64_t k = 0; k < r.terms; k++)
            y[i] |= compares ? fabsf(oj_term(&r, i, k)) > 0 : oj_term(&r, i, k) != 0;
    }
    return OJ_OK;
}

const oj_kernel oj_planted_statistics[] = {
    {"var", var, OJ_BUGS("var-one-pass")},
    {"logsumexp", logsumexp, OJ_BUGS("logsumexp-shifts-by-infinity")},
    {"prod", prod_forward, prod_backward, oj_takes_floats, OJ_BUGS("prod-gradient-divides")},
    {"any", any, NULL, oj_takes_floats, OJ_BUGS("any-misses-nan")},
    {0},
};
