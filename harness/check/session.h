/* The backends of a run, and all the checks of one combination on them. */
#ifndef OJ_HARNESS_CHECK_SESSION_H
#define OJ_HARNESS_CHECK_SESSION_H

#include "harness/check/blame.h"
#include "reports/known.h"

#include <stdatomic.h>

typedef struct oj_session_backend {
    oj_pool pool;
    const char *not_run;   /* why it did not start, or null */
    const char **variants; /* those that were asked for, ending with null; null for all */
    /* By listed operator and kind: whether a finding that the worker survived has come back in a fresh one.
     */
    atomic_bool (*confirmed)[OJ_FAULT_COUNT];
} oj_session_backend;

/* A fault that an earlier check is to blame for. That check's result has long been handed out. */
typedef struct oj_late_fault {
    struct oj_late_fault *next;
    const char *id, *backend, *variant, *command;
    oj_recipe recipe;
    oj_finding *finding;
} oj_late_fault;

/* The caller fills in the first group, and leaves the rest zero. */
typedef struct oj_session {
    oj_settings settings;
    const oj_backend_spec *spec; /* optional: what the one backend's name stands for */
    const oj_known *known;       /* may be null */
    const char *const *filters;  /* a check runs if any matches its id or its case; with none, all run */
    size_t filter_count;
    const char *const *defines; /* the files of --define */
    size_t define_count;
    const char *const *repeat_options; /* further words of a command that repeats a check, ending with null */

    oj_arena arena;
    oj_session_backend *backends;
    size_t backend_count;
    const char **labels; /* globs over "observed:LABEL", ending with null */
    bool named;          /* the backends were given, and are not the default ones */
    _Atomic(oj_late_fault *) late_faults;
} oj_session;

/* Starts the named backends, each of which must start; with none, the built-in ones that can, and
 * the observed results. The session is to be closed whatever this returns. */
bool oj_session_open(oj_session *session, const char *const *names, size_t count, oj_error *error);
void oj_session_close(oj_session *session);

/* One check that a case calls for. */
typedef struct oj_target {
    oj_session_backend *backend; /* null for observed results */
    const oj_observation *observation;
    const char *name, *variant; /* as in the id, which has no "/" where the variant is "" */
    const char *id;
} oj_target;

/* Whether some operator has the variant among those that run only when they are named. */
bool oj_is_on_request(const oj_pool *pool, const char *variant);

/* Whether the command line takes in that variant, by its name, by a pattern, or by naming none. */
bool oj_runs_variant(const oj_session_backend *b, const char *variant);

/* The checks of a case that pass the filters. Ids and names are in the arena or in the session. */
oj_target *oj_session_targets(const oj_session *session, const oj_case *c, oj_arena *arena, size_t *count);

typedef struct oj_results {
    oj_result *items;
    size_t count;
} oj_results;

/* Runs those checks. Any number of threads may, each with an arena of its own that takes the
 * results and must outlast `late_faults`. Without a recipe no later fault can be blamed on this
 * case. False after a signal or a failure of the harness; the results so far are still good. */
bool oj_session_check(oj_session *session, const oj_case *c, const oj_recipe *recipe, oj_arena *records,
                      oj_results *results, oj_error *error);

/* A session on the same workers, with its own filters, settings and late faults. It is not closed. */
oj_session oj_session_view(const oj_session *session, const char *const *filters, size_t count);

/* Asks a backend about a case of one operator, before any data is made. After a fault, false. */
bool oj_session_declines(const oj_session *session, const oj_case *c, const oj_target *target);

/* The command that repeats a check; null for a case without a file. With `earlier`, it runs that
 * check first, in the same worker. */
const char *oj_session_command(const oj_session *session, const oj_case *c, const oj_target *target,
                               const oj_case *earlier, const char *earlier_id, oj_arena *arena);

/* Reads the words of --probes. With none, all are on. */
bool oj_parse_probes(const char *const *words, size_t count, unsigned *probes, oj_error *error);

#endif
