/* A kernel in the caller's process may bring that down. Its finding is printed and its call saved first. */
#include "harness/check/faults.h"
#include "harness/library/context.h"
#include "harness/worker/crash.h"
#include "harness/worker/local.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STACK_BYTES = 1 << 20, SECONDS_TO_TELL = 60 };

static const int fatal[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP};
static struct sigaction theirs[OJ_LENGTH(fatal)];

/* The handlers are ours while the list has any check. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(oj_library_check *) watched;

static oj_worker *worker_of(const oj_library_check *q) {
    return q->context->session.backends->pool.newest;
}

/* A kernel may have threads of its own. */
static oj_library_check *find_culprit(bool only_on_this_thread) {
    oj_library_check *elsewhere = NULL;
    for (oj_library_check *q = watched; q; q = q->next_watched) {
        if (pthread_equal(q->thread, pthread_self()))
            return worker_of(q)->trial && q->process == getpid() ? q : NULL;
        if (worker_of(q)->trial && !only_on_this_thread && q->process == getpid()) elsewhere = q;
    }
    return elsewhere;
}

/* Nothing here is safe on a damaged heap. So one line goes first, and an alarm ends a deadlock. */
static void tell(oj_library_check *q, const char *opening) {
    if (write(STDERR_FILENO, opening, strlen(opening)) < 0) return;
    void (*on_alarm)(int) = signal(SIGALRM, SIG_DFL);
    unsigned remaining = alarm(SECONDS_TO_TELL);
    const oj_worker *worker = worker_of(q);
    oj_trial *trial = worker->trial;
    oj_result result = *trial->check->result;
    result.findings = NULL;
    oj_finding *finding = oj_fault_of_crash(trial, worker->request);
    finding->stack = *worker->process.reply.text ? worker->process.reply.text : NULL;
    oj_result_add(&result, finding);
    oj_put_result(stderr, &result);
    oj_save_call(q, trial->oracle, trial->probe);
    if (q->conclusion->shown.saved) fprintf(stderr, "  saved: %s\n", q->conclusion->shown.saved);
    if (*q->unsaved.text) fprintf(stderr, "  not saved: %s\n", q->unsaved.text);
    fflush(stderr);
    alarm(remaining);
    signal(SIGALRM, on_alarm);
}

static void on_fatal_signal(int number, siginfo_t *info, void *context);

static void give_signals_back(void) {
    for (int i = 0; i < OJ_LENGTH(fatal); i++) {
        struct sigaction now;
        sigaction(fatal[i], &theirs[i], &now);
        if (now.sa_sigaction != on_fatal_signal)
            sigaction(fatal[i], &now, NULL); /* a kernel has set its own */
    }
}

static void on_fatal_signal(int number, siginfo_t *info, void *context) {
    static atomic_flag telling = ATOMIC_FLAG_INIT;
    static atomic_bool told;
    while (atomic_flag_test_and_set(&telling)) usleep(10000);
    oj_library_check *q = told ? NULL : find_culprit(false);
    give_signals_back();
    if (q) {
        oj_process *process = &worker_of(q)->process;
        oj_describe_signal(&process->reply, oj_local_fences(process->local), info);
        oj_describe_stack(&process->reply, context, true);
        told = true;
        tell(q, "opjudge: the kernel is bringing this process down\n");
    }
    atomic_flag_clear(&telling);
    if (info->si_code <= 0 || number == SIGTRAP) raise(number); /* a real fault comes again by itself */
}

/* An exit(0) would pass for a success. */
static void on_exit_of_process(int status, void *unused) {
    (void)unused;
    oj_library_check *q = find_culprit(true);
    if (!q) return;
    oj_process *process = &worker_of(q)->process;
    oj_reply_reset(&process->reply, OJ_REPLY_SIGNAL);
    process->wait_status = W_EXITCODE(status & 0xff, 0);
    give_signals_back();
    tell(q, "opjudge: the kernel is ending this process\n");
    if ((status & 0xff) == 0) abort();
}

void oj_watch_kernel(oj_library_check *q) {
    static bool watches_exit;
    oj_context *context = q->context;
    if (!context->signal_stack) context->signal_stack = oj_alloc_uninitialized(&context->arena, STACK_BYTES);
    sigaltstack(&(stack_t){.ss_sp = context->signal_stack, .ss_size = STACK_BYTES}, &q->callers_stack);
    q->thread = pthread_self();
    q->process = getpid();
    struct sigaction action = {.sa_sigaction = on_fatal_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    pthread_mutex_lock(&lock);
    if (!watches_exit) watches_exit = on_exit(on_exit_of_process, NULL) == 0;
    for (int i = 0; i < OJ_LENGTH(fatal) && !watched; i++) sigaction(fatal[i], &action, &theirs[i]);
    q->next_watched = watched;
    watched = q;
    pthread_mutex_unlock(&lock);
}

void oj_unwatch_kernel(oj_library_check *q) {
    if (!q->process) return;
    pthread_mutex_lock(&lock);
    _Atomic(oj_library_check *) *link = &watched;
    while (*link != q) link = &(*link)->next_watched;
    *link = q->next_watched;
    if (!watched) give_signals_back();
    pthread_mutex_unlock(&lock);
    sigaltstack(&q->callers_stack, NULL);
}
