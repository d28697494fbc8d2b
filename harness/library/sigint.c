/* A process that handles SIGINT itself, as Python does, can act on it only once our call has returned. */
#include "harness/library/context.h"
#include "harness/worker/interrupt.h"

#include <errno.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int calls;
static struct sigaction theirs;

static void on_sigint(int number, siginfo_t *info, void *context) {
    int callers_errno = errno;
    oj_interrupt(number);
    errno = callers_errno;
    if (theirs.sa_flags & SA_SIGINFO)
        theirs.sa_sigaction(number, info, context);
    else
        theirs.sa_handler(number);
}

void oj_watch_sigint(void) {
    pthread_mutex_lock(&lock);
    if (calls++ == 0) {
        oj_allow_interruption();
        sigaction(SIGINT, NULL, &theirs);
        struct sigaction ours = theirs;
        ours.sa_sigaction = on_sigint;
        ours.sa_flags |= SA_SIGINFO;
        if (theirs.sa_handler != SIG_DFL && theirs.sa_handler != SIG_IGN) sigaction(SIGINT, &ours, NULL);
    }
    pthread_mutex_unlock(&lock);
}

bool oj_unwatch_sigint(void) {
    pthread_mutex_lock(&lock);
    bool came = oj_interruption();
    if (--calls == 0) {
        struct sigaction now;
        sigaction(SIGINT, NULL, &now);
        if (now.sa_sigaction == on_sigint) sigaction(SIGINT, &theirs, NULL); /* or a kernel has set its own */
        oj_end_interruption();
    }
    pthread_mutex_unlock(&lock);
    return came;
}
