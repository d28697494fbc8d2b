/* A whole run, and the writers that show it. */
#ifndef OJ_REPORTS_REPORT_H
#define OJ_REPORTS_REPORT_H

#include "reports/output.h"
#include "reports/result.h"

typedef struct oj_backend_record {
    const char *name;
    const char *versions; /* "library=version" lines; the device is among them */
    const char *not_run;  /* why it did not start, or null */
    bool named;           /* in --backend, so it must not decline everything */
    bool one_variant;     /* it was asked for as NAME/VARIANT, so its other variants did not run */
} oj_backend_record;

/* An entry of a known-failures file whose checks ran. It is stale if none of them shows it any more. */
typedef struct oj_known_record {
    const char *id, *reason;
    const char *place; /* "file:line" */
    int position;      /* among the run's entries */
    bool may_hold;     /* a check shows it, or could not tell */
} oj_known_record;

/* A check that a known-failures file records as judged, and that this run did not judge as fully. */
typedef struct oj_lost_record {
    const char *id, *reason;
} oj_lost_record;

/* A filter, backend or label that the command line named. */
typedef struct oj_request_record {
    const char *message; /* of the error, if nothing is judged for it */
    bool judged;
} oj_request_record;

/* What the fuzzer tried of one operator on one backend. */
typedef struct oj_search_record {
    const char *op, *backend;
    int64_t checks, declined, failed; /* the last two are among the first */
    int64_t passed_over;              /* calls like those that kept killing the worker */
} oj_search_record;

/* Starts as {0}. The arrays, and all that they point to, belong to the arena or to the caller. */
typedef struct oj_report {
    oj_arena arena;
    const char *environment; /* "key=value" lines: opjudge's version, the machine, the command */
    uint64_t seed;
    unsigned probes;
    bool strict;
    const char *filter;     /* or null */
    bool part_of_suite;     /* only some files of the shipped suite were given */
    bool partial;           /* the run was interrupted */
    const char *error;      /* why the run exits with 2, or null */
    int shard, shard_count; /* 0 of 0 for a whole run */
    uint64_t fingerprint;   /* the same in all shards of one run */
    uint64_t digest;        /* in a shard, of what the case files say */
    int64_t forbidden;      /* combinations that the definitions left out */
    int64_t large_cases;    /* cases left out for their tag */
    double seconds;

    oj_backend_record *backends;
    size_t backend_count;
    oj_result *results;
    size_t result_count;
    oj_known_record *stale;
    size_t stale_count;
    oj_known_record *entries; /* what a shard saw, from which a merge finds the stale ones */
    size_t entry_count;
    oj_lost_record *lost;
    size_t lost_count;
    oj_request_record *asked;
    size_t asked_count;
    oj_search_record *searched; /* from `fuzz`, whose results are only the findings, one for each cause */
    size_t searched_count;
} oj_report;

/* Whether the run exits with 1: a finding that is not known, lost coverage, or under `strict` a stale
 * entry. Also true after an error. */
bool oj_report_fails(const oj_report *report);

/* A job that judged nothing for a filter or a backend must not go green. A shard may: its merge decides. */
bool oj_check_judged(const oj_report *report, oj_error *error);

/* The report's backends by name. Each label is one, so there can be many. */
typedef struct oj_backend_index {
    const oj_backend_record **sorted;
    size_t count;
} oj_backend_index;

oj_backend_index oj_index_backends(const oj_report *report, oj_arena *arena);

/* Both give null for a name that is not there. */
const oj_backend_record *oj_find_backend(oj_backend_index index, const char *name);
const char *oj_versions_of(oj_backend_index index, const char *name);

typedef struct oj_totals {
    size_t verdicts[OJ_VERDICT_COUNT];
    size_t failing; /* checks that make the run exit with 1 */
    size_t known, weak, no_backward;
    size_t known_verdicts[OJ_VERDICT_COUNT]; /* among `verdicts` */
} oj_totals;

void oj_totals_add(oj_totals *totals, const oj_result *result);
oj_totals oj_report_totals(const oj_report *report);

/* Each replaces the file atomically, or leaves it as it was. */
bool oj_write_json(const oj_report *report, const char *path, oj_error *error);
bool oj_write_junit(const oj_report *report, const char *path, oj_error *error);
bool oj_write_html(const oj_report *report, const char *path, oj_error *error);

/* The same to a stream. */
void oj_put_json_report(FILE *out, const void *report);
void oj_put_junit_report(FILE *out, const void *report);
void oj_put_html_report(FILE *out, const void *report);

/* Where a command's reports go; null for one that is not wanted. */
typedef struct oj_report_paths {
    const char *json, *junit, *html;
} oj_report_paths;

/* One that fails does not keep the others from being written. */
bool oj_write_reports(const oj_report *report, const oj_report_paths *paths, oj_error *error);

/* Reads what oj_write_json wrote, into the report's arena. */
bool oj_read_json(oj_report *report, const char *path, oj_error *error);

#endif
