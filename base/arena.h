/* Memory that is freed all at once. An arena starts as {0} and belongs to one thread.
 *
 * Tensor-sized requests are checked against the memory budget before they get here, so running out
 * is not an error that callers handle: see base/rescue.h. */
#ifndef OJ_BASE_ARENA_H
#define OJ_BASE_ARENA_H

#include "base/rescue.h"

#include <stdarg.h>
#include <stddef.h>

typedef struct oj_arena {
    struct oj_arena_block *blocks;
    char *next;
    size_t room, block_bytes;
} oj_arena;

/* Zeroed, and aligned for any type. Never null. */
__attribute__((returns_nonnull)) void *oj_alloc(oj_arena *arena, size_t bytes);
__attribute__((returns_nonnull)) void *oj_alloc_uninitialized(oj_arena *arena, size_t bytes);
#define OJ_NEW(arena, type, count) ((type *)oj_alloc(arena, sizeof(type) * (size_t)(count)))

/* `data` may be null where `bytes` is 0. */
__attribute__((returns_nonnull)) void *oj_duplicate(oj_arena *arena, const void *data, size_t bytes);

char *oj_copy_text(oj_arena *arena, const char *text);
OJ_PRINTF(2, 3) char *oj_format(oj_arena *arena, const char *format, ...);
OJ_PRINTF(2, 0) char *oj_vformat(oj_arena *arena, const char *format, va_list args);

/* The place for a resource, null so far, that is released with the arena. */
void **oj_arena_own(oj_arena *arena, void (*release)(void *resource));

/* Frees everything. The arena can be used again. */
void oj_arena_free(oj_arena *arena);

/* Makes room for one more element in an array from malloc, and returns the array. */
__attribute__((returns_nonnull)) void *oj_grow(void *array, size_t count, size_t *capacity, size_t element);

/* Makes an array from malloc longer, with zeros, and returns it. */
__attribute__((returns_nonnull)) void *oj_lengthen(void *array, size_t count, size_t new_count,
                                                   size_t element);

#endif
