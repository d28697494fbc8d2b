#include "base/blocks.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { SMALLEST_KEPT = 128 << 10, HUGE_PAGE = 2 << 20, MOST_KEPT = 256 };

static struct {
    pthread_mutex_t lock;
    struct {
        void *memory;
        size_t bytes;
    } blocks[MOST_KEPT]; /* the oldest first */
    size_t count, bytes, limit;
} kept = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void *remove_kept(size_t i) {
    void *memory = kept.blocks[i].memory;
    kept.bytes -= kept.blocks[i].bytes;
    memmove(&kept.blocks[i], &kept.blocks[i + 1], (--kept.count - i) * sizeof kept.blocks[0]);
    return memory;
}

void *oj_block_take(size_t *bytes) {
    if (*bytes < SMALLEST_KEPT) return malloc(*bytes);
    void *memory = NULL;
    pthread_mutex_lock(&kept.lock);
    for (size_t i = kept.count; i-- > 0 && !memory;) {
        if (kept.blocks[i].bytes < *bytes || kept.blocks[i].bytes - *bytes > *bytes / 2) continue;
        *bytes = kept.blocks[i].bytes;
        memory = remove_kept(i);
    }
    pthread_mutex_unlock(&kept.lock);
    if (memory) return memory;
    if (*bytes < (size_t)2 * HUGE_PAGE || *bytes > SIZE_MAX / 2) return malloc(*bytes);
    *bytes = (*bytes + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
    memory = aligned_alloc(HUGE_PAGE, *bytes);
    if (memory) madvise(memory, *bytes, MADV_HUGEPAGE);
    return memory;
}

void oj_block_give(void *block, size_t bytes) {
    if (bytes < SMALLEST_KEPT) {
        free(block);
        return;
    }
    pthread_mutex_lock(&kept.lock);
    bool keeps = bytes <= kept.limit;
    while (keeps && (kept.count == MOST_KEPT || kept.bytes + bytes > kept.limit)) free(remove_kept(0));
    if (keeps) {
        kept.blocks[kept.count].memory = block;
        kept.blocks[kept.count++].bytes = bytes;
        kept.bytes += bytes;
    }
    pthread_mutex_unlock(&kept.lock);
    if (!keeps) free(block);
}

void oj_blocks_keep(size_t bytes) {
    pthread_mutex_lock(&kept.lock);
#ifdef __SANITIZE_ADDRESS__
    bytes = 0; /* a recycled block would hide a use after free */
#endif
    kept.limit = bytes;
    while (kept.bytes > kept.limit) free(remove_kept(0));
    pthread_mutex_unlock(&kept.lock);
}
