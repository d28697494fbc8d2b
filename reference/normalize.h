/* What batch_norm, layer_norm, rms_norm and group_norm share: they differ only in which elements have
 * their statistics in common. z stands for (x - mean) rstd, and rstd for 1 / sqrt(variance + eps). */
#ifndef OJ_REFERENCE_NORMALIZE_H
#define OJ_REFERENCE_NORMALIZE_H

#include "ops/norm.h"
#include "reference/reference.h"

/* Elements of x with common statistics: `runs` runs of `length` neighbours, which begin `stride` apart.
 * Run r takes the parameters at `parameter + r * parameter_step`. */
typedef struct oj_population {
    int64_t start, runs, length, stride;
    int64_t parameter, parameter_step;
} oj_population;

typedef struct oj_statistics {
    oj_ball mean, variance, rstd;
    bool centered; /* false: the mean is 0 by definition */
    bool fixed;    /* they do not depend on x */
} oj_statistics;

/* See oj_shared. */
typedef struct oj_common_shares {
    double mean, rstd;
} oj_common_shares;

oj_statistics oj_measure(const oj_ref *ref, const oj_population *population, bool centered, double eps,
                         oj_common_shares common);
oj_statistics oj_fixed_statistics(const oj_ref *ref, oj_ball mean, oj_ball variance, double eps);

/* Put y, and grad.x. */
void oj_put_normalized(oj_ref *ref, const oj_population *population, const oj_statistics *statistics);
void oj_put_input_gradient(oj_ref *ref, const oj_population *population, const oj_statistics *statistics);

/* The sums of h and of h z, for some gradient h. It starts as {0}. */
typedef struct oj_projection {
    oj_sum plain, along;
    oj_ball common; /* errors of `along`, from the statistics */
    bool no_rstd;   /* one is unspecified */
    double reach;   /* of the sums that kernels take before they multiply by rstd or the weight */
} oj_projection;

/* Adds a population's terms, with h = grad.y. */
void oj_project(const oj_ref *ref, const oj_population *population, const oj_statistics *statistics,
                oj_projection *projection);

/* The same, for a kernel that stores each population's two sums before it adds them up. */
void oj_project_stored(const oj_ref *ref, const oj_population *population, const oj_statistics *statistics,
                       oj_projection *projection);

/* Puts element `parameter` of grad.weight and grad.bias. */
void oj_put_parameter_gradients(oj_ref *ref, int64_t parameter, const oj_projection *projection);

#endif
