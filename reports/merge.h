/* The shards of a run, put together. */
#ifndef OJ_REPORTS_MERGE_H
#define OJ_REPORTS_MERGE_H

#include "reports/report.h"

/* Fails for the report of a run that was interrupted or ended in an error. */
bool oj_check_whole(const oj_report *report, const char *name, oj_error *error);

/* Takes every shard of one run once, in any order, or one whole run. `names` are for messages.
 * `whole` points into the parts, and its checks are in the order of their ids. */
bool oj_merge(const oj_report *parts, const char *const *names, size_t count, oj_report *whole,
              oj_error *error);

#endif
