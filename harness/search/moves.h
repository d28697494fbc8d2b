/* The shrinker's moves. Each tries candidates, and says whether it has improved on `best`. */
#ifndef OJ_HARNESS_SEARCH_MOVES_H
#define OJ_HARNESS_SEARCH_MOVES_H

#include "harness/search/refit.h"
#include "harness/search/shrink.h"

/* Runs the candidate, unless it has before, and makes it `best` if it has the finding. Whatever
 * pointed into `scratch`, and after a success into the old `best`, is gone. */
bool oj_attempt(oj_shrinker *sh, const oj_draft *candidate);

/* A copy of the problem of `best`. It lasts until the next. */
oj_problem *oj_edit_problem(oj_shrinker *sh);

/* Infers the results. True where the problem is valid, or invalid for the same reason as `best`. */
bool oj_admits(oj_shrinker *sh, oj_problem *p);

/* Attempts `best` with another problem, unless that is not admitted or is much larger. */
bool oj_attempt_problem(oj_shrinker *sh, oj_problem *p);

/* Gradients, optional inputs, layouts, attributes, and the types of indices and parameters. */
bool oj_simplify_form(oj_shrinker *sh);

bool oj_lower_sizes(oj_shrinker *sh);
bool oj_bisect_sizes(oj_shrinker *sh);
bool oj_merge_sizes(oj_shrinker *sh);
bool oj_drop_axes(oj_shrinker *sh);

/* Toward default fills, toward constant ones, and element by element. */
bool oj_restore_fills(oj_shrinker *sh);
bool oj_flatten_fills(oj_shrinker *sh);
bool oj_simplify_elements(oj_shrinker *sh);

#endif
