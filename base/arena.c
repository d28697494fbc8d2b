#include "base/arena.h"

#include "base/blocks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* With its header, the first block is small enough for the cache that malloc has for each thread. */
enum { ALIGNMENT = 16, FIRST_BLOCK = 960, LAST_BLOCK = 64 * FIRST_BLOCK };

struct oj_arena_block {
    _Alignas(ALIGNMENT) oj_rescuable head;
    struct oj_arena_block *next;
};

static char *add_block(oj_arena *arena, size_t bytes) {
    size_t total = sizeof(struct oj_arena_block) + bytes;
    struct oj_arena_block *block = total < bytes ? NULL : oj_block_take(&total);
    if (!block) oj_out_of_memory(bytes);
    block->head = (oj_rescuable){.bytes = total};
    oj_rescue_watch(&block->head, arena);
    block->next = arena->blocks;
    arena->blocks = block;
    return (char *)(block + 1);
}

void *oj_alloc_uninitialized(oj_arena *arena, size_t bytes) {
#ifdef __SANITIZE_ADDRESS__
    const size_t own_block = 0; /* so that the sanitizer sees every allocation's ends */
#else
    const size_t own_block = LAST_BLOCK / 4;
#endif
    if (bytes >= own_block) return add_block(arena, bytes);
    bytes = bytes / ALIGNMENT * ALIGNMENT + (bytes % ALIGNMENT || !bytes ? ALIGNMENT : 0);
    if (bytes > arena->room) {
        if (arena->block_bytes < LAST_BLOCK)
            arena->block_bytes = arena->block_bytes ? 4 * arena->block_bytes : FIRST_BLOCK;
        arena->room = arena->block_bytes > bytes ? arena->block_bytes : bytes;
        arena->next = add_block(arena, arena->room);
    }
    void *memory = arena->next;
    arena->next += bytes;
    arena->room -= bytes;
    return memory;
}

void *oj_alloc(oj_arena *arena, size_t bytes) {
    return memset(oj_alloc_uninitialized(arena, bytes), 0, bytes);
}

void *oj_duplicate(oj_arena *arena, const void *data, size_t bytes) {
    void *copy = oj_alloc_uninitialized(arena, bytes);
    return bytes ? memcpy(copy, data, bytes) : copy;
}

char *oj_copy_text(oj_arena *arena, const char *text) {
    return oj_duplicate(arena, text, strlen(text) + 1);
}

char *oj_vformat(oj_arena *arena, const char *format, va_list args) {
    va_list again;
    va_copy(again, args);
    size_t bytes = (size_t)vsnprintf(NULL, 0, format, again) + 1;
    va_end(again);
    char *text = oj_alloc_uninitialized(arena, bytes);
    vsnprintf(text, bytes, format, args);
    return text;
}

char *oj_format(oj_arena *arena, const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *text = oj_vformat(arena, format, args);
    va_end(args);
    return text;
}

void **oj_arena_own(oj_arena *arena, void (*release)(void *resource)) {
    add_block(arena, 0);
    arena->blocks->head.release = release;
    return &arena->blocks->head.resource;
}

void oj_arena_free(oj_arena *arena) {
    while (arena->blocks) {
        struct oj_arena_block *next = arena->blocks->next;
        oj_rescuable_free(&arena->blocks->head);
        arena->blocks = next;
    }
    *arena = (oj_arena){0};
}

void *oj_grow(void *array, size_t count, size_t *capacity, size_t element) {
    if (array && count < *capacity) return array;
    size_t room = count < 8 ? 16 : 2 * count;
    void *grown = realloc(array, room * element);
    if (!grown) oj_out_of_memory(room * element);
    *capacity = room;
    return grown;
}

void *oj_lengthen(void *array, size_t count, size_t new_count, size_t element) {
    char *longer = realloc(array, new_count * element);
    if (!longer) oj_out_of_memory(new_count * element);
    memset(longer + count * element, 0, (new_count - count) * element);
    return longer;
}
