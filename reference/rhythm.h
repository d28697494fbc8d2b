/* oj_rhythm_add of many terms at once, on vectors. Its two sums are taken in another order. */
#ifndef OJ_REFERENCE_RHYTHM_H
#define OJ_REFERENCE_RHYTHM_H

#include "reference/product_sum.h"

/* At most OJ_PANEL_DEPTH finite terms, of which only `v` is there if they are exact. Those that are
 * `absent` are 0, and are left out. */
void oj_rhythm_add_all(oj_rhythm *rhythm, oj_planes terms, const bool *absent, int64_t count);

#endif
