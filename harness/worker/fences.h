/* A worker's view of the slots: each is mapped between two unmapped ranges, on the host and, for a
 * backend on a device, there too. The mappings stay until the supervisor resizes a slot. */
#ifndef OJ_HARNESS_WORKER_FENCES_H
#define OJ_HARNESS_WORKER_FENCES_H

#include "harness/worker/module.h"
#include "harness/worker/protocol.h"

typedef struct oj_fenced_slot {
    oj_slot slot;
    char *host, *device;
    size_t device_capacity;
    char *data; /* as the backend sees it in this phase, or null */
} oj_fenced_slot;

typedef struct oj_fences {
    int memory_fd;
    const oj_device *device; /* null on the host */
    oj_lend_memory lend;     /* optional */
    oj_fenced_slot *slots;
    oj_transfer *transfers;
    int count, transfer_count;
} oj_fences;

/* Unmaps the slots that are no longer these. */
void oj_fences_follow(oj_fences *fences, const oj_slot *slots, int count);

/* Follows the request's slots, and sets each `data` and the list of transfers. */
bool oj_fences_arrange(oj_fences *fences, const oj_request *request, oj_error *error);

void oj_fences_release(oj_fences *fences);

/* The slot in use that has `address` in one of its host fences, or -1. Safe in a signal handler. */
int oj_fence_at(const oj_fences *fences, uintptr_t address);

#endif
