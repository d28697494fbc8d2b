/* The "key=value" texts of a report: the environment and versions, a line each, and the
 * combination in a check's id. */
#ifndef OJ_REPORTS_PAIRS_H
#define OJ_REPORTS_PAIRS_H

#include "reports/result.h"

typedef struct oj_pair {
    const char *key, *value;
} oj_pair;

/* Both lists end with {0}. The different values of a key that comes again are joined by " | ". */
oj_pair *oj_line_pairs(const char *lines, oj_arena *arena);
oj_pair *oj_id_pairs(const oj_result *result, oj_arena *arena);

/* Or null. */
const char *oj_pair_value(const oj_pair *pairs, const char *key);

#endif
