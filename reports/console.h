/* The run on standard output: one updating line on a terminal, plain lines in a log. */
#ifndef OJ_REPORTS_CONSOLE_H
#define OJ_REPORTS_CONSOLE_H

#include "reports/report.h"

typedef struct oj_console {
    bool terminal, color;
    double started, last_shown;
    oj_totals totals;
} oj_console;

/* For a report that is already whole, in place of oj_console_begin. */
void oj_console_open(oj_console *console);

/* Says what will run, and in one line which backends will not and why. The report has no results yet. */
void oj_console_begin(oj_console *console, const oj_report *report, size_t combinations);

/* After each check; `done` of `total` combinations are finished. One thread at a time. */
void oj_console_progress(oj_console *console, const oj_result *result, size_t done, size_t total);

/* The findings with their commands, the table of operators by backends, and the totals. */
void oj_console_end(oj_console *console, const oj_report *report);

/* After that, for a benchmark: the times. Speeds are against the last backend. */
void oj_console_times(const oj_console *console, const oj_report *report);

/* For `fuzz`: a line on the search so far, when one is due, and before it the id of `news`, if any. */
void oj_console_searching(oj_console *console, int64_t checks, int64_t failed, const oj_result *news);

/* A finding whose case has been written, in full. */
void oj_console_cause(const oj_console *console, const oj_result *result);

/* The causes, and what was tried on each backend. */
void oj_console_searched(const oj_console *console, const oj_report *report);

#endif
