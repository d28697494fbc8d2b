/* A result in words, for the console and JUnit. The text is raw: its writer escapes it. */
#ifndef OJ_REPORTS_WORDING_H
#define OJ_REPORTS_WORDING_H

#include "base/text.h"
#include "reports/result.h"

/* The finding that a check is listed under: the first of the worst, one that is not known if there is one. */
const oj_finding *oj_main_finding(const oj_result *result);

/* The fault's name, or else the verdict's. */
const char *oj_finding_kind(const oj_finding *finding);

/* One line, without its end. */
void oj_add_headline(oj_text *text, const oj_finding *finding);

/* Whole lines, indented by `indent`, on at most `limit` findings and on how other backends compare.
 * Only the newlines between those lines are left unescaped. */
void oj_add_details(oj_text *text, const oj_result *result, int indent, int limit);

/* Whole lines on how other backends compare. */
void oj_add_differences(oj_text *text, const oj_result *result, int indent);

static inline const char *oj_plural(size_t count) {
    return count == 1 ? "" : "s";
}

#endif
