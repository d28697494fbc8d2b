#include "harness/worker/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Sizes are multiples of any page size. Only the pages that are touched cost memory. */
static const size_t SMALLEST = (size_t)2 << 20, LARGEST_DOUBLED = (size_t)64 << 20;

bool oj_shared_open(oj_shared_memory *memory, oj_error *error) {
    *memory = (oj_shared_memory){.fd = memfd_create("opjudge", MFD_CLOEXEC)};
    return memory->fd >= 0 || oj_fail(error, "cannot create shared memory: %s", strerror(errno));
}

static void release(oj_shared_memory *memory, int i) {
    oj_slot *slot = &memory->slots[i];
    if (!memory->mapped[i]) return;
    munmap(memory->mapped[i], slot->capacity);
    fallocate(memory->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)slot->file_offset,
              (off_t)slot->capacity);
    memory->mapped[i] = NULL;
    *slot = (oj_slot){0};
}

void oj_shared_close(oj_shared_memory *memory) {
    for (int i = 0; i < memory->count; i++) release(memory, i);
    if (memory->fd >= 0) close(memory->fd);
    free(memory->slots);
    free(memory->mapped);
    *memory = (oj_shared_memory){.fd = -1};
}

bool oj_shared_reserve(oj_shared_memory *memory, int slot, size_t bytes, oj_error *error) {
    if (slot >= memory->count) {
        memory->slots =
            oj_lengthen(memory->slots, (size_t)memory->count, (size_t)slot + 1, sizeof *memory->slots);
        memory->mapped =
            oj_lengthen(memory->mapped, (size_t)memory->count, (size_t)slot + 1, sizeof *memory->mapped);
        memory->count = slot + 1;
    }
    if (memory->mapped[slot] && bytes <= memory->slots[slot].capacity) return true;
    release(memory, slot);
    size_t capacity = SMALLEST;
    while (capacity < bytes && capacity < LARGEST_DOUBLED) capacity *= 2;
    if (capacity < bytes) capacity = (bytes / SMALLEST + 1) * SMALLEST;
    char *mapped = MAP_FAILED;
    if (ftruncate(memory->fd, (off_t)(memory->file_bytes + capacity)) == 0)
        mapped =
            mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_SHARED, memory->fd, (off_t)memory->file_bytes);
    if (mapped == MAP_FAILED)
        return oj_fail(error, "cannot share %zu bytes with a worker: %s", bytes, strerror(errno));
    memory->mapped[slot] = mapped;
    memory->slots[slot] = (oj_slot){memory->file_bytes, capacity};
    memory->file_bytes += capacity;
    return true;
}

void oj_shared_trim(oj_shared_memory *memory, size_t bytes) {
    for (;;) {
        size_t total = 0;
        int largest = 0;
        for (int i = 0; i < memory->count; i++) {
            if (memory->slots[i].capacity > SMALLEST) total += memory->slots[i].capacity;
            if (memory->slots[i].capacity > memory->slots[largest].capacity) largest = i;
        }
        if (total <= bytes) return;
        release(memory, largest);
    }
}
