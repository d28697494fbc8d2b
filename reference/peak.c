#include "reference/peak.h"

void oj_put_share(oj_ref *ref, int result, int64_t i, oj_shares *s, bool contends, double sign) {
    const bool ties = contends && s->contenders > 1 && !s->at_nan,
               is_shown = ref->got && ref->got[result].data;
    const double taken = ties && is_shown ? sign * oj_at(&ref->got[result], i) : NAN;
    const bool is_part = oj_is_part(s->whole, taken);
    s->to_come -= ties && is_shown; /* a part that is not shown leaves the rest open */
    const oj_sides sides = oj_share_of_peak(s, contends, is_part && s->to_come == 0, sign);
    oj_put_sides(ref, result, i, &sides);
    if (is_part) s->left = oj_less_part(ref->how, s->left, taken);
}
