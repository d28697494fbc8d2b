/* Which combinations a run covers. Planning resolves every combination once, so all bad input is
 * found before any backend starts. */
#ifndef OJ_HARNESS_PLAN_PLAN_H
#define OJ_HARNESS_PLAN_PLAN_H

#include "harness/case/suite.h"

enum { OJ_MAX_CHECKS = OJ_MAX_COMBINATIONS };

typedef struct oj_selection {
    const char *filter;     /* a glob over check ids, or null */
    bool large;             /* include the cases tagged so */
    int shard, shard_count; /* from 1; 0 of 0 for everything */
    size_t memory;          /* the most that one check may need, in bytes; 0: no limit */
    /* Optional: says exactly which combinations have a check, once the backends are known. */
    bool (*has_checks)(const void *context, const oj_case *c, oj_arena *scratch);
    const void *context;
} oj_selection;

/* One combination, to be run on every backend. */
typedef struct oj_item {
    const oj_source *source;
    int64_t combination;
    const char *id;  /* a check's id, up to the "@" */
    const oj_op *op; /* null for a program of steps */
    double cost;
    size_t memory;
} oj_item;

typedef struct oj_plan {
    oj_arena arena;
    oj_item *items; /* in the suite's order */
    size_t count;
    size_t count_in_all_shards;
    int64_t forbidden;    /* combinations left out */
    int64_t large_cases;  /* cases left out for their tag */
    uint64_t fingerprint; /* of the items of all shards together */
    const char **labels;  /* of the observed results among the items of all shards, sorted */
    size_t label_count;
} oj_plan;

/* The filter keeps each item that it could match on some backend; the run applies it in full.
 * Shards are disjoint, complete, balanced by cost, and the same on every machine. A failure leaves
 * nothing to free. */
bool oj_plan_make(oj_plan *plan, const oj_suite *suite, const oj_selection *selection, oj_error *error);
void oj_plan_free(oj_plan *plan);

/* Whether it matches the case's name, alone or with this combination, and so takes every backend. */
bool oj_filter_takes_case(const char *filter, const oj_case *c, oj_arena *scratch);

/* In rough arithmetic operations. */
double oj_case_cost(const oj_case *c);

/* About the most that the supervisor and one worker hold at once for a check of this case. */
size_t oj_case_memory(const oj_case *c);

/* Half of what the machine, or this process's cgroup, has. */
size_t oj_default_memory(void);

#endif
