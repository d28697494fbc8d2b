/* A GPU serves one process at a time, and a change costs more than a small call does. So the checks of
 * several workers on one device take turns, and each makes its calls in a row. A turn is only a courtesy:
 * it lapses after a few milliseconds, so a worker that hangs or is being replaced holds nobody up. */
#ifndef OJ_HARNESS_WORKER_TURN_H
#define OJ_HARNESS_WORKER_TURN_H

#include <stdint.h>

/* Zeroed, it has not been taken. */
typedef struct oj_turn {
    int device;
    int64_t lapses; /* in nanoseconds */
} oj_turn;

/* Waits until no other turn is running on the device, unless this one has been taken already. */
void oj_turn_take(oj_turn *turn, int device);

/* It can then be taken again. */
void oj_turn_end(oj_turn *turn);

#endif
