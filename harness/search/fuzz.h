/* The fuzzer: a search on several threads that collects findings by symptom, and then their sorting
 * into causes, each with a shrunk case file. */
#ifndef OJ_HARNESS_SEARCH_FUZZ_H
#define OJ_HARNESS_SEARCH_FUZZ_H

#include "harness/search/generate.h"
#include "harness/search/shrink.h"

/* What the search has seen of one operator on one backend. */
typedef struct oj_backend_stats {
    oj_search_record counts;
    int64_t deaths; /* of workers, with the time that they took and what all those calls had in common */
    double lost_seconds;
    oj_traits deadly;
} oj_backend_stats;

/* The calls of one operator. */
typedef struct oj_op_search {
    oj_call_source source;
    int64_t next, idle_calls;
    double charge;           /* the seconds that it has had, and a charge for calls that nobody ran */
    oj_backend_stats *stats; /* by backend */
} oj_op_search;

/* A check with a finding. */
typedef struct oj_hit {
    int64_t number, elements;
    oj_traits traits;
    const char *variant;
    oj_probe probe;
} oj_hit;

/* The hits of one symptom in one operator on one backend. */
typedef struct oj_cluster {
    const oj_op_search *op_search;
    oj_goal goal; /* of the smallest hit, as `result` is */
    oj_result *result;
    oj_hit smallest, *hits;
    size_t count, capacity;
    /* Where the smallest hit left damage, the call that died of it. */
    const oj_op_search *victim;
    int64_t victim_number;
} oj_cluster;

typedef struct oj_fuzz_totals {
    int64_t calls, checks, declined, failed;
} oj_fuzz_totals;

/* The caller fills in the first group, and leaves the rest zero. */
typedef struct oj_fuzzer {
    oj_session *session;
    oj_call_source source;   /* its `op` does not count */
    const oj_op *const *ops; /* ends with null */
    int64_t count;           /* of calls; 0: no limit */
    double seconds;          /* 0: no limit */
    double shrink_seconds;   /* for all findings together; 0: none is shrunk */
    size_t memory;
    bool fail_fast;
    const char *folder;
    /* Called by one thread at a time: after each call, and with the first result of each cluster. */
    void (*progress)(void *context, const struct oj_fuzzer *fuzzer, const oj_result *news);
    void *context;

    oj_arena arena;
    oj_op_search *searches;
    int search_count;
    oj_cluster *clusters;
    size_t cluster_count, cluster_capacity;
    oj_fuzz_totals totals;
    oj_arena *records; /* what the results point to */
    size_t record_count, record_capacity;
} oj_fuzzer;

/* False after a signal or a failure of the harness; what it has found so far is still good. */
bool oj_fuzz_search(oj_fuzzer *f, oj_error *error);

/* Writes a case file for each cause, and sets the report's results and its counts. After a signal
 * the cases are written as far as they have been shrunk. */
bool oj_fuzz_conclude(oj_fuzzer *f, oj_report *report, oj_error *error);

void oj_fuzzer_free(oj_fuzzer *f);

/* Runs `work` on that many threads, this one among them, and waits for all. */
void oj_on_threads(int count, void *(*work)(void *), void *argument);

/* Takes over an arena that results point to, and leaves it empty. */
void oj_keep_records(oj_fuzzer *f, oj_arena *arena);

/* Adds the result's main finding to its cluster. Returns the cluster if it now points to the result. */
oj_cluster *oj_add_hit(oj_fuzzer *f, const oj_op_search *op_search, int64_t number, const oj_draft *s,
                       oj_result *result);

/* For qsort: the smaller call first, in an order that does not depend on which ran first. */
int oj_compare_hits(const void *left, const void *right);

#endif
