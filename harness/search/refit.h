/* Carries a draft's data over to other shapes. */
#ifndef OJ_HARNESS_SEARCH_REFIT_H
#define OJ_HARNESS_SEARCH_REFIT_H

#include "harness/search/draft.h"

/* Which part of an axis stays when given values are cut. */
typedef enum oj_anchor { OJ_KEEP_HEAD, OJ_KEEP_TAIL } oj_anchor;

/* After a change of the problem, which has been through oj_infer: gives each tensor its new shape,
 * with values, patches and strides like the old ones. The indices of a valid call stay valid. */
void oj_refit(oj_arena *arena, oj_draft *s, oj_anchor anchor);

#endif
