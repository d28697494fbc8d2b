#include "base/rescue.h"

#include "base/blocks.h"

#include <setjmp.h>
#include <stdint.h>
#include <stdlib.h>

struct oj_rescuer {
    pthread_mutex_t lock;
    oj_rescuable *blocks;
};

/* One thread's share in a rescuer's work. */
typedef struct part {
    oj_rescuer *whole;
    uintptr_t top; /* of the stack that a rescue unwinds on this thread */
    jmp_buf escape;
    volatile size_t failed;
} part;

static _Thread_local part *current;
static _Thread_local pthread_mutex_t *held;
static void (*on_no_rescue)(size_t bytes);

void oj_set_last_resort(void (*last_resort)(size_t bytes)) {
    on_no_rescue = last_resort;
}

void oj_out_of_memory(size_t bytes) {
    if (!current) {
        if (on_no_rescue) on_no_rescue(bytes);
        abort();
    }
    if (held) oj_unlock(held);
    current->failed = bytes ? bytes : 1;
    longjmp(current->escape, 1);
}

void oj_lock(pthread_mutex_t *lock) {
    pthread_mutex_lock(lock);
    held = lock;
}

void oj_unlock(pthread_mutex_t *lock) {
    held = NULL;
    pthread_mutex_unlock(lock);
}

oj_rescuer *oj_rescuer_now(void) {
    return current ? current->whole : NULL;
}

size_t oj_rescue_part(oj_rescuer *whole, bool (*work)(void *context), void *context) {
    part *outer = current;
    part own = {whole, outer && outer->whole == whole ? outer->top : (uintptr_t)__builtin_frame_address(0)};
    if (whole) current = &own;
    if (setjmp(own.escape) == 0) work(context);
    current = outer;
    return own.failed;
}

typedef struct attempt {
    bool (*work)(void *context);
    void *context;
    bool ok;
} attempt;

static bool make_attempt(void *context) {
    attempt *a = context;
    return a->ok = a->work(a->context);
}

static void forget(oj_rescuable *block) {
    oj_rescuer *whole = block->rescuer;
    if (!whole) return;
    pthread_mutex_lock(&whole->lock);
    *block->link = block->next;
    if (block->next) block->next->link = block->link;
    block->rescuer = NULL;
    pthread_mutex_unlock(&whole->lock);
}

bool oj_rescue(bool (*work)(void *context), void *context, oj_error *error) {
    oj_rescuer rescuer = {PTHREAD_MUTEX_INITIALIZER};
    attempt a = {work, context};
    size_t failed = oj_rescue_part(&rescuer, make_attempt, &a);
    while (rescuer.blocks) {
        if (failed)
            oj_rescuable_free(rescuer.blocks);
        else
            forget(rescuer.blocks);
    }
    return failed ? oj_fail(error, "out of memory (asked for %zu bytes)", failed) : a.ok;
}

/* Only an arena in a frame that a rescue unwinds is lost by it. Any other still has its owner. */
void oj_rescue_watch(oj_rescuable *block, const void *arena) {
    block->rescuer = NULL;
    if (!current) return;
    oj_rescuer *whole = current->whole;
    uintptr_t at = (uintptr_t)arena, depth = (uintptr_t)__builtin_frame_address(0);
    if (at < depth || at >= current->top) return;
    pthread_mutex_lock(&whole->lock);
    *block = (oj_rescuable){whole->blocks, &whole->blocks, whole, block->bytes};
    if (block->next) block->next->link = &block->next;
    whole->blocks = block;
    pthread_mutex_unlock(&whole->lock);
}

void oj_rescuable_free(oj_rescuable *block) {
    forget(block);
    if (block->release) block->release(block->resource);
    oj_block_give(block, block->bytes);
}
