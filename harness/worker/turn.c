#include "harness/worker/turn.h"

#include "base/parallel.h"

#include <stdatomic.h>
#include <time.h>

/* Devices beyond these share a queue. A small check with all its probes takes a millisecond or two. */
enum { QUEUES = 64, TURN_NS = 5000000, NAP_NS = 50000 };

/* When the running turn lapses. */
static _Atomic int64_t busy_until[QUEUES];

void oj_turn_take(oj_turn *turn, int device) {
    _Atomic int64_t *queue = &busy_until[device % QUEUES];
    while (!turn->lapses) {
        int64_t until = *queue, now = (int64_t)(oj_seconds() * 1e9);
        if (until < now && atomic_compare_exchange_strong(queue, &until, now + TURN_NS))
            *turn = (oj_turn){device, now + TURN_NS};
        else
            nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
    }
}

void oj_turn_end(oj_turn *turn) {
    if (turn->lapses) atomic_compare_exchange_strong(&busy_until[turn->device % QUEUES], &turn->lapses, 0);
    *turn = (oj_turn){0};
}
