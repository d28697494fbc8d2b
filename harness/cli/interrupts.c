/* SIGINT and SIGTERM as a request to wind down. Another, a second later, ends the process at once. */
#include "base/parallel.h"
#include "harness/cli/cli.h"
#include "harness/worker/interrupt.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

static void on_signal(int number) {
    /* timeout(1) and CI runners signal the process and its group, which is not a user's second try. */
    static _Atomic double first;
    if (oj_interruption() && oj_seconds() - first > 1) _exit(128 + number);
    int saved = errno;
    if (!oj_interruption()) first = oj_seconds();
    oj_interrupt(number);
    errno = saved;
}

void oj_catch_interrupts(void) {
    oj_allow_interruption();
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}
