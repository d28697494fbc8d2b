/* Sums and products for operators that take integers too. An integer total is exact, and unspecified where
 * its dtype does not hold it. */
#ifndef OJ_REFERENCE_TOTALS_H
#define OJ_REFERENCE_TOTALS_H

#include "reference/integer.h"
#include "reference/sum.h"

/* It starts as {dtype}, which is the total's. */
typedef struct oj_tally {
    oj_dtype dtype;
    oj_sum sum;
    uint64_t whole; /* of integers, modulo 2^64 */
    bool in_doubt;
} oj_tally;

OJ_INLINE_RULE void oj_tally_add(const oj_rounding *how, oj_tally *tally, oj_ball term) {
    oj_sum_add(how, &tally->sum, term);
    if (oj_is_floating(tally->dtype)) return;
    tally->whole += (uint64_t)oj_integer_of(term);
    tally->in_doubt |= !oj_is_certain(term);
}

/* `rough` is the total in double, which is far from `whole` only if that has wrapped. */
OJ_INLINE_RULE oj_ball oj_integer_total(oj_dtype dtype, double rough, uint64_t whole) {
    const double value = (double)(int64_t)whole;
    if (!(fabs(rough - value) < 0x1p62)) return oj_unspecified();
    if (dtype == OJ_BOOL) return oj_exact(whole != 0);
    bool fits = dtype == OJ_I64 || (value >= oj_dtypes[dtype].lowest && value <= oj_dtypes[dtype].highest);
    return fits ? oj_exact_integer((int64_t)whole) : oj_unspecified();
}

OJ_INLINE_RULE oj_ball oj_tally_total(const oj_rounding *how, const oj_tally *tally) {
    const oj_sum *sum = &tally->sum;
    if (oj_is_floating(tally->dtype)) return oj_sum_total(how, sum);
    if (!tally->in_doubt) return oj_integer_total(tally->dtype, sum->value, tally->whole);
    bool fits = tally->dtype != OJ_BOOL &&
                sum->terms.magnitude + sum->r <= fmin(oj_dtypes[tally->dtype].highest, 0x1p53);
    return fits ? oj_around(sum->value, sum->r) : oj_unspecified();
}

/* A kernel may as well divide each term, which rounds each. */
OJ_INLINE_RULE oj_ball oj_mean_of(const oj_rounding *how, const oj_sum *sum, int64_t count) {
    if (count == 0) return oj_exact(NAN);
    return oj_div(how, oj_widen(oj_sum_total(how, sum), how->u * sum->terms.magnitude),
                  oj_const(how, (double)count));
}

/* A product that a kernel may group in any way. */
typedef struct oj_factors {
    bool in_order;            /* only neighbours are multiplied, as in a scan */
    oj_ball product;          /* from left to right */
    double plain;             /* the same without roundings; NaN if a factor is in doubt */
    uint64_t whole;           /* of integers, modulo 2^64 */
    double rising, falling;   /* the largest and smallest size of a partial product that may still grow */
    double largest, smallest; /* and of any */
    int64_t count;
} oj_factors;

oj_factors oj_no_factors(bool in_order);
void oj_multiply_by(const oj_rounding *how, oj_factors *factors, oj_ball x);
oj_ball oj_product_in(const oj_rounding *how, const oj_factors *factors, oj_dtype dtype);

/* `a`, which is made of partial products that the factors allow, times at most `scale`. It loses its bound
 * where one may overflow, and what is lost where one may underflow. */
oj_ball oj_among_products(const oj_rounding *how, const oj_factors *factors, oj_ball a, double scale);

/* What dividing a stored product by its factor `x` loses, as kernels do to get the product of the others. */
double oj_quotient_error(const oj_rounding *how, oj_ball product, oj_ball x);

/* The gradient of each of `count` factors. */
void oj_product_gradients(const oj_rounding *how, const oj_ball *x, int64_t count, oj_ball upstream,
                          oj_ball *gradients);

#endif
