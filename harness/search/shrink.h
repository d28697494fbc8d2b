/* Makes a failing call smaller and plainer, for as long as it fails in the same way. */
#ifndef OJ_HARNESS_SEARCH_SHRINK_H
#define OJ_HARNESS_SEARCH_SHRINK_H

#include "harness/check/session.h"
#include "harness/search/symptom.h"

/* A finding to look for, and where. */
typedef struct oj_goal {
    const oj_session *session;
    oj_session_backend *backend;
    const char *variant;
    uint64_t symptom;
    oj_probe probe; /* the only one that runs */
} oj_goal;

oj_goal oj_goal_of(const oj_session *session, const oj_result *result, const oj_finding *finding);

/* The result of one check, in the arena, where it has the finding. Otherwise null, with a message
 * after a signal or a failure of the harness, and with an empty one where all went well. */
oj_result *oj_goal_check(const oj_goal *goal, const oj_case *c, const oj_settings *settings, oj_arena *arena,
                         oj_error *error);

/* The caller fills in the first group, and leaves the rest zero. */
typedef struct oj_shrinker {
    oj_goal goal;
    double deadline; /* by oj_seconds */

    oj_draft best;
    oj_result *result; /* of `best` */
    int64_t attempts;
    bool cut_short; /* by the deadline, a signal, or a failure of the harness that `error` tells */
    oj_error error;

    oj_arena arena;       /* of `best` and `result` */
    oj_problem candidate; /* see oj_edit_problem */
    oj_arena lists;       /* of that and of `best`, which stay in their places */
    oj_arena graph;       /* of the problem that was last inferred */
    oj_arena scratch;     /* for the candidate in the making; each attempt empties it */
    uint64_t flaw;        /* the gist of what makes the call invalid, or 0 */
    uint64_t *tried;
    size_t tried_count, tried_capacity;
} oj_shrinker;

/* Whether the call has the finding, in one of a few runs. It is then `best`. */
bool oj_shrink_begin(oj_shrinker *sh, const oj_draft *s);
void oj_shrink(oj_shrinker *sh);

/* Gives `best` another name, unless that loses the finding, since its values depend on it. Then runs it
 * once more, with confirmation and diagnosis. These two take no notice of the deadline. */
void oj_shrink_finish(oj_shrinker *sh, const char *name);

void oj_shrinker_free(oj_shrinker *sh);

/* Writes the case to `path`, and sets the result's command. */
bool oj_write_finding(const oj_goal *goal, oj_case *c, const char *path, oj_result *result, oj_arena *arena,
                      oj_error *error);

#endif
