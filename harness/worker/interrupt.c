#include "harness/worker/interrupt.h"

#include "base/parallel.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/eventfd.h>
#include <unistd.h>

static atomic_int received;
static int event = -1;

static void on_signal(int number) {
    /* timeout(1) and CI runners signal the process and its group, which is not a user's second try. */
    static _Atomic double first;
    if (received && oj_seconds() - first > 1) _exit(128 + number);
    int saved = errno;
    if (!received) first = oj_seconds();
    received = number;
    eventfd_write(event, 1);
    errno = saved;
}

void oj_catch_interrupts(void) {
    if (event >= 0) return;
    event = eventfd(0, EFD_CLOEXEC);
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

int oj_interruption(void) {
    return received;
}

int oj_interrupt_fd(void) {
    return event;
}
