/* The rules of attention_rules.h for `count` keys of a query. Where nothing nears overflow they run on
 * vectors, and give the same balls. */
#ifndef OJ_REFERENCE_ATTENTION_LINES_H
#define OJ_REFERENCE_ATTENTION_LINES_H

#include "reference/attention_rules.h"

void oj_lower_scores(const oj_rounding *how, oj_ball *scores, int64_t count, double top);
void oj_normalize_weights(const oj_rounding *how, oj_ball *weights, int64_t count, oj_ball reciprocal);

/* The weights as factors of v. */
void oj_weight_factors(const oj_rounding *how, const oj_ball *weights, int64_t count, oj_ball *factors);

/* These two take lowered scores. */
void oj_pulls_of_scores(const oj_rounding *how, const oj_query_softmax *softmax, const oj_ball *scores,
                        const oj_ball *weights, int64_t count, oj_ball *pulls);
void oj_recompute_weights(const oj_rounding *how, const oj_query_softmax *softmax, const oj_ball *scores,
                          oj_ball *weights, int64_t count);

/* Makes each dP a half stage, and gives the terms of sum(P dP). */
void oj_weigh_grads(const oj_rounding *how, const oj_ball *weights, oj_ball *grads, int64_t count,
                    oj_ball *terms);

/* Turns those dP into dS. */
void oj_differentiate_scores(const oj_rounding *how, const oj_ball *weights, oj_ball *grads, int64_t count,
                             oj_ball mean);

/* `factors` may be `grads`. */
void oj_grad_factors(const oj_rounding *how, const oj_ball *grads, int64_t count, oj_ball scale,
                     double largest, double terms, oj_ball *factors);

#endif
