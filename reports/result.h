/* The record of one check. Its strings live in an arena that outlasts the report; any may be null. */
#ifndef OJ_REPORTS_RESULT_H
#define OJ_REPORTS_RESULT_H

#include "judge/verdict.h"

#define OJ_OBSERVED "observed"

/* Something that a check left out, and why: "backward", a probe's name, or a step. */
typedef struct oj_omission {
    struct oj_omission *next;
    const char *what, *reason;
} oj_omission;

/* From `opjudge bench`; by phase. A time of 0 means that the phase did not run. */
typedef struct oj_timing {
    double microseconds[2], bytes[2], flops[2];
    double ceiling_share[2];
} oj_timing;

/* From `opjudge watch`: where a script made the calls that one check stands for. */
typedef struct oj_site {
    const char *call, *phase, *module;
    const char *line, *library_line; /* of the script, and of the package that it called */
    int64_t step;                    /* of the first call, or the first wrong one */
    int64_t calls;
} oj_site;

typedef struct oj_result {
    const char *id; /* CASE[KEY=VALUE,...]@BACKEND/VARIANT */
    const char *case_name;
    const char *op; /* "steps" for a program */
    const char *backend, *variant;
    oj_verdict verdict;
    oj_fault fault;      /* of the first fault among the findings */
    const char *reason;  /* why it is unsupported */
    const char *command; /* repeats it; only with findings */
    const char *file;    /* from `fuzz` and `shrink`: the case file that was written */
    const char *needs;   /* from `fuzz`: what the shrunk call has that a plain one lacks */
    int64_t hits;        /* from `fuzz` and `watch`: the wrong checks or calls that it stands for */
    bool shrunk;         /* the shrinker has run to its end */
    oj_finding *findings;
    oj_difference *differences;
    oj_omission *skipped;   /* what the backend declined, or the harness thinned */
    oj_omission *fallbacks; /* steps that ran elsewhere; the reason names the backend */
    const oj_timing *timing;
    const oj_site *site;
    unsigned arithmetic; /* enum oj_arithmetic, as declared */
    unsigned guards;     /* OJ_BIT of each oj_guard */
    unsigned probes;     /* OJ_BIT of each oj_probe that ran */
    const char *engine;  /* that computed the reference's products; null for the scalar reference */
    double bound_share;  /* the largest error over its bound */
    int64_t elements, at_jumps, unspecified;
    bool backward;    /* some gradient was judged */
    bool unclaimed;   /* the backend's table has none of its operators */
    const char *weak; /* why the check says little; null where it is not weak */
    bool weak_on_purpose;
    bool known; /* every finding is listed */
    double seconds;
} oj_result;

/* Appends a finding, and raises the verdict to it. */
void oj_result_add(oj_result *result, oj_finding *finding);

/* Whether the result makes the run exit with 1. */
bool oj_result_fails(const oj_result *result);

/* Whether it has gradients, and some were not judged. */
bool oj_lacks_backward(const oj_result *result);

/* Whether a backend's name is that of observed results, "observed:LABEL". */
bool oj_is_label(const char *backend);

/* "observed" for those, and any other name as it is. */
const char *oj_backend_family(const char *backend);

/* The id up to its "@". */
const char *oj_combination_of(const char *id, const char *backend, const char *variant, oj_arena *arena);

/* Null where the check has no variant. */
const char *oj_id_without_variant(const char *id, const char *variant, oj_arena *arena);

/* A glob matches an id as it is printed, or without its "/VARIANT". */
bool oj_id_matches(const char *glob, const char *id, const char *variant);

#endif
