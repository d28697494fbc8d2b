/* What the errors of a line of logits do to its softmax. Ball arithmetic would count each error twice, in
 * a term and in the sum, where it cancels; and it would lose all bounds once the radii reach 1. */
#ifndef OJ_REFERENCE_LOGIT_ERRORS_H
#define OJ_REFERENCE_LOGIT_ERRORS_H

#include "reference/ball.h"

typedef struct oj_logit_errors {
    double log_sum;   /* the value of log(sum(exp(logits))) */
    oj_ball shift;    /* its errors, if those of the logits are independent */
    double deviation; /* its deviation if they are not */
} oj_logit_errors;

/* Only the values of the probabilities `p` count. */
OJ_RULE oj_logit_errors oj_logit_errors_of(const oj_ball *logits, const oj_ball *p, int64_t count,
                                           double log_sum);

/* The same in steps, for a walk that takes the line in parts. A tally starts as {0}. */
typedef struct oj_logit_tally {
    double risen, widest, deviation, s2, e;
} oj_logit_tally;

OJ_RULE void oj_logit_tally_add(oj_logit_tally *tally, oj_ball logit, double p, double log_sum);
OJ_RULE oj_logit_tally oj_logit_tally_of_both(oj_logit_tally a, oj_logit_tally b);
OJ_RULE oj_logit_errors oj_logit_errors_from(const oj_logit_tally *tally, double log_sum);

/* The errors of a probability, as a ball around 0. The radius is whole, but the deviation and the run have
 * only the part of its own logit. The rest is one factor of the whole line. */
OJ_RULE oj_ball oj_own_errors(const oj_logit_errors *errors, oj_ball logit, double p);

/* With that rest. Where the logit `cancels`, the sum was taken of the same rounded logit. */
OJ_RULE oj_ball oj_probability_errors(const oj_logit_errors *errors, oj_ball logit, double p, bool cancels);

/* The same for the logarithm of a probability. */
OJ_RULE oj_ball oj_log_probability_errors(const oj_logit_errors *errors, oj_ball logit, double p);

#endif
