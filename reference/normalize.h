/* The host's walks over the elements of a norm. */
#ifndef OJ_REFERENCE_NORMALIZE_H
#define OJ_REFERENCE_NORMALIZE_H

#include "reference/normalize_rules.h"
#include "reference/strip.h"

/* Elements of x with common statistics: `runs` runs of `length` neighbours, which begin `stride` apart.
 * Run r takes the parameters at `parameter + r * parameter_step`. */
typedef struct oj_population {
    int64_t start, runs, length, stride;
    int64_t parameter, parameter_step;
} oj_population;

oj_statistics oj_measure(const oj_ref *ref, const oj_population *population, bool centered, double eps,
                         oj_common_shares common);

/* Put y, and grad.x. */
void oj_put_normalized(oj_ref *ref, const oj_population *population, const oj_statistics *statistics);
void oj_put_input_gradient(oj_ref *ref, const oj_population *population, const oj_statistics *statistics);

/* Adds a population's terms, with h = grad.y. */
void oj_project(const oj_ref *ref, const oj_population *population, const oj_statistics *statistics,
                oj_projection *projection);

/* The same for `count` neighbours of one population, each of which has a parameter of its own. */
void oj_project_each(const oj_ref *ref, int64_t start, int64_t count, const oj_statistics *statistics,
                     oj_projection *projections);

/* Puts element `parameter` of grad.weight and grad.bias. */
void oj_put_parameter_gradients(oj_ref *ref, int64_t parameter, const oj_projection *projection);

#endif
