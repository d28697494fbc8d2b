/* A whole run, and the writers that show it. */
#ifndef OJ_REPORTS_REPORT_H
#define OJ_REPORTS_REPORT_H

#include "reports/result.h"

typedef struct oj_backend_record {
    const char *name;
    const char *versions; /* "library=version" lines; the device is among them */
    const char *not_run;  /* why it did not start, or null */
} oj_backend_record;

/* A known failure whose checks ran, and which none of them shows any more. */
typedef struct oj_stale_entry {
    const char *id, *reason;
    const char *place; /* "file:line" */
} oj_stale_entry;

/* Starts as {0}. The arrays, and all that they point to, belong to the arena or to the caller. */
typedef struct oj_report {
    oj_arena arena;
    const char *environment; /* "key=value" lines: opjudge's version, the machine, the command */
    uint64_t seed;
    unsigned probes;
    bool strict;
    bool partial;           /* the run was interrupted */
    int shard, shard_count; /* 0 of 0 for a whole run */
    uint64_t fingerprint;   /* the same in all shards of one run */
    int64_t forbidden;      /* combinations that the definitions left out */
    int64_t large_cases;    /* cases left out for their tag */
    double seconds;

    oj_backend_record *backends;
    size_t backend_count;
    oj_result *results;
    size_t result_count;
    oj_stale_entry *stale;
    size_t stale_count;
} oj_report;

/* Whether the run exits with 1: a finding that is not known, or under `strict` a stale entry. */
bool oj_report_fails(const oj_report *report);

/* Finds out before a run whether a report could be written there. */
bool oj_check_writable(const char *path, oj_error *error);

/* Each replaces the file atomically, or leaves it as it was. */
bool oj_write_json(const oj_report *report, const char *path, oj_error *error);
bool oj_write_junit(const oj_report *report, const char *path, oj_error *error);
bool oj_write_html(const oj_report *report, const char *path, oj_error *error);

#endif
