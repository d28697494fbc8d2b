/* Turns running out of memory into a failure of one whole piece of work, so that no caller of an arena
 * has to handle it. */
#ifndef OJ_BASE_RESCUE_H
#define OJ_BASE_RESCUE_H

#include "base/error.h"

#include <pthread.h>
#include <stddef.h>

/* Returns what `work` does, or false where it ran out of memory. Then it was left half-way: the arenas
 * among its local variables have been freed, and anything else that it holds is the caller's to release. */
bool oj_rescue(bool (*work)(void *context), void *context, oj_error *error);

/* Leaves the innermost oj_rescue. Outside one it calls the last resort, or else aborts. */
__attribute__((noreturn)) void oj_out_of_memory(size_t bytes);
void oj_set_last_resort(void (*last_resort)(size_t bytes));

/* For a lock under which memory is allocated, one at a time: running out unlocks it. */
void oj_lock(pthread_mutex_t *lock);
void oj_unlock(pthread_mutex_t *lock);

/* For oj_parallel_for. Runs a thread's part of the work that `whole` rescues, which may be null.
 * Returns the request that failed, or 0. */
typedef struct oj_rescuer oj_rescuer;
oj_rescuer *oj_rescuer_now(void);
size_t oj_rescue_part(oj_rescuer *whole, bool (*work)(void *context), void *context);

/* For arenas. A block starts with this, so that a rescue can free it. */
typedef struct oj_rescuable {
    struct oj_rescuable *next, **link;
    oj_rescuer *rescuer;
    size_t bytes;
    void (*release)(void *resource); /* optional: see oj_arena_own */
    void *resource;
} oj_rescuable;

void oj_rescue_watch(oj_rescuable *block, const void *arena);

/* Releases what the block owns, and the block. */
void oj_rescuable_free(oj_rescuable *block);

#endif
