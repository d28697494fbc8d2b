#include "reference/deviation.h"

#include "reference/samples.h"

double oj_common_share(const oj_ref *ref, int64_t count,
                       double (*statistic)(const oj_ref *ref, int64_t row)) {
    if (!oj_takes_samples(ref->how, count)) return 1;
    double samples[OJ_SAMPLED_ROWS];
    for (int i = 0; i < OJ_SAMPLED_ROWS; i++) samples[i] = statistic(ref, oj_sampled_row(count, i));
    return oj_share_by_samples(ref->how->storage, count, samples);
}
