/* The supervisor's view of the memory that it shares with one worker. It is an anonymous file, so
 * it needs no room in /dev/shm and goes away with the last process that has it. */
#ifndef OJ_HARNESS_WORKER_MEMORY_H
#define OJ_HARNESS_WORKER_MEMORY_H

#include "harness/worker/protocol.h"

typedef struct oj_shared_memory {
    int fd;
    uint64_t file_bytes;
    oj_slot *slots;
    char **mapped;
    int count;
} oj_shared_memory;

bool oj_shared_open(oj_shared_memory *memory, oj_error *error);
void oj_shared_close(oj_shared_memory *memory);

/* Makes a slot hold at least `bytes`. Its contents may be lost. */
bool oj_shared_reserve(oj_shared_memory *memory, int slot, size_t bytes, oj_error *error);

/* Gives back slots, the largest first, until at most `bytes` are left. */
void oj_shared_trim(oj_shared_memory *memory, size_t bytes);

#endif
