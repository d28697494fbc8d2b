#include "harness/check/progress.h"

#include "base/parallel.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

/* Seconds before the first line, and between two: on a terminal, which redraws it, and in a log. */
static const double FIRST_DRAWN = 2, REDRAWN = 0.25, LOGGED = 30;

void oj_show_progress(const oj_problem *p, bool backward, double share, double seconds) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static double last_shown;
    if (seconds < FIRST_DRAWN) return;
    bool terminal = isatty(STDERR_FILENO);
    pthread_mutex_lock(&lock);
    if (share == 1) {
        if (terminal) fputs("\r\033[K", stderr);
    } else if (fmin(oj_seconds() - last_shown, seconds) >= (terminal ? REDRAWN : LOGGED)) {
        last_shown = oj_seconds();
        fprintf(stderr, "%sthe reference of %s, %s: %.0f%% after %.0f s%s", terminal ? "\r\033[K" : "",
                p->op->name, backward ? "backward" : "forward", 100 * share, seconds, terminal ? "" : "\n");
    }
    pthread_mutex_unlock(&lock);
}
