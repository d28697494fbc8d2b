#include "harness/worker/interrupt.h"

#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

static atomic_int received;
static int event = -1;

void oj_allow_interruption(void) {
    if (event < 0) event = eventfd(0, EFD_CLOEXEC);
}

void oj_end_interruption(void) {
    int ended = event;
    event = -1;
    close(ended);
    received = 0;
}

void oj_interrupt(int signal_number) {
    received = signal_number;
    eventfd_write(event, 1);
}

int oj_interruption(void) {
    return received;
}

int oj_interrupt_fd(void) {
    return event;
}
