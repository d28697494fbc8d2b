/* Checks sorted into groups of those that are alike. */
#ifndef OJ_REPORTS_GROUPS_H
#define OJ_REPORTS_GROUPS_H

#include "reports/report.h"

typedef struct oj_group {
    const char *key;
    const oj_result **members; /* in the report's order */
    size_t count;
} oj_group;

/* What the members of a group have in common, or null for a check that is in none. */
typedef const char *oj_group_key(const oj_result *result, oj_arena *arena);

/* In the order of their keys, ending with {0}. */
oj_group *oj_group_results(const oj_report *report, oj_group_key *key, oj_arena *arena);

/* The same operator, backend and kind of finding; the worst kinds first, and known ones last. */
oj_group_key oj_by_finding;

/* Without the checks of operators that their backend never claimed. */
oj_group_key oj_by_backend, oj_by_op;

/* "dtype=f16, N=1": what all members have, out of a matrix that has other values too. Or "". */
const char *oj_shared_attributes(const oj_report *report, const oj_group *group, oj_arena *arena);

#endif
