/* What lies behind opjudge/check.h. */
#ifndef OJ_HARNESS_LIBRARY_CONTEXT_H
#define OJ_HARNESS_LIBRARY_CONTEXT_H

#include "harness/case/suite.h"
#include "harness/check/session.h"
#include "reports/report.h"

#include <opjudge/check.h>
#include <signal.h>

typedef struct oj_pinned {
    char *memory;
    size_t bytes;
} oj_pinned;

struct oj_context {
    oj_arena arena;
    oj_backend_spec spec; /* without a name, for observed results */
    oj_pool_limits limits;
    oj_session session;
    /* The process that has started the session, or 0. A forked child starts its own and leaves this one
     * alone, since it would share the parent's memory and worker. */
    pid_t started_in;
    bool shares_device; /* its hooks run in this process, and keep their state for all of it */
    atomic_bool cancelled, busy;
    void *signal_stack;
    oj_pinned for_case, for_redrawn;
    size_t most_memory; /* that a check has needed, and the machine has had */
};

enum { OJ_FORMAT_COUNT = 4 };

typedef struct oj_whole_conclusion {
    oj_conclusion shown;
    oj_suite suite; /* results name the operators that it defines */
    oj_report report;
    const char *texts[OJ_FORMAT_COUNT];
} oj_whole_conclusion;

/* One call of oj_context_check. */
typedef struct oj_library_check {
    oj_context *context;
    const oj_question *asked;
    oj_question question;
    fenv_t callers_mode;
    bool is_admitted, is_running;
    oj_whole_conclusion *conclusion;
    oj_case c, to_save;
    const oj_array *redrawn; /* by input: those of the values probe, if they were spared */
    oj_arena arena;          /* of the case and its tensors */
    oj_set fixed, scratch;
    oj_error *error, unsaved;

    /* While its kernel is watched. */
    _Atomic(struct oj_library_check *) next_watched;
    pid_t process;
    pthread_t thread;
    stack_t callers_stack;
} oj_library_check;

/* context.c. Runs a public function's work in the default floating-point mode and with the C locale's
 * numbers, and hands a failure to the caller's note. */
bool oj_enter(bool (*work)(void *argument, oj_error *error), void *argument, oj_note *note);

/* Takes a struct that starts with its size, which may be that of another release. */
bool oj_adopt(void *own, size_t own_size, const void *given, const char *what, oj_error *error);

void oj_take_device(const oj_context *context);
void oj_leave_device(const oj_context *context);

bool oj_context_start(oj_context *context, oj_error *error);
void oj_context_stop(oj_context *context);

/* check.c. Sets `c`, which points into a new `conclusion`. */
bool oj_read_question(oj_library_check *q);

/* save.c. Writes the case once, if the question asks for that. `oracle` may be null. */
void oj_save_call(oj_library_check *q, const oj_oracle *oracle, oj_probe probe);

/* spare.c. The first sets `to_save`. */
bool oj_spare_case(oj_library_check *q);
void oj_spare_redrawn(void *check, const oj_oracle *oracle);
void oj_release_pinned(oj_pinned *pinned);

/* conclusion.c */
void oj_put_result(FILE *out, const oj_result *result);
void oj_conclude(oj_whole_conclusion *conclusion, const oj_session *session, oj_results results);

/* sigint.c. Between the two, a SIGINT interrupts all work. The second says whether one came. */
void oj_watch_sigint(void);
bool oj_unwatch_sigint(void);

/* last_words.c. Between the two, a kernel that brings the process down is reported first. */
void oj_watch_kernel(oj_library_check *q);
void oj_unwatch_kernel(oj_library_check *q);

#endif
