#include "harness/worker/fences.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Wide enough that an access a few rows off still lands in it. It costs only address space. */
static const size_t FENCE = (size_t)4 << 20;

static void unmap(oj_fences *fences, oj_fenced_slot *s) {
    if (s->host) munmap(s->host - FENCE, s->slot.capacity + 2 * FENCE);
    if (s->device) fences->device->unmap(s->device, s->device_capacity);
    *s = (oj_fenced_slot){0};
}

static bool map_host(const oj_fences *fences, oj_fenced_slot *s, oj_slot slot, oj_error *error) {
    size_t reserved = slot.capacity + 2 * FENCE;
    char *range = mmap(NULL, reserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (range != MAP_FAILED &&
        mmap(range + FENCE, slot.capacity, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fences->memory_fd,
             (off_t)slot.file_offset) != MAP_FAILED) {
        s->host = range + FENCE;
        s->slot = slot;
        return true;
    }
    oj_error_set(error, "cannot map %zu bytes: %s", slot.capacity, strerror(errno));
    if (range != MAP_FAILED) munmap(range, reserved);
    return false;
}

static bool place(oj_fences *fences, oj_fenced_slot *s, const oj_window *window, bool travels,
                  oj_error *error) {
    char *start = oj_window_start(window, s->host, s->slot.capacity);
    if (fences->device) {
        if (!s->device) {
            s->device_capacity = s->slot.capacity;
            s->device = fences->device->map(&s->device_capacity);
        }
        if (!s->device) return oj_fail(error, "the device has no room for %zu bytes", s->slot.capacity);
        oj_transfer transfer = {sizeof transfer, start,
                                oj_window_start(window, s->device, s->device_capacity), window->bytes};
        if (!travels) transfer.host = NULL;
        if (window->bytes) fences->transfers[fences->transfer_count++] = transfer;
        start = transfer.device;
    }
    s->data = start + window->data_offset;
    return true;
}

void oj_fences_follow(oj_fences *fences, const oj_slot *slots, int count) {
    for (int i = 0; i < fences->count; i++) {
        oj_fenced_slot *s = &fences->slots[i];
        s->data = NULL;
        if (i < count && memcmp(&s->slot, &slots[i], sizeof s->slot) != 0) unmap(fences, s);
    }
}

bool oj_fences_arrange(oj_fences *fences, const oj_request *request, oj_error *error) {
    int needed = oj_slot_count(request->problem->op);
    if (needed > fences->count) {
        size_t count = (size_t)fences->count;
        fences->slots = oj_lengthen(fences->slots, count, (size_t)needed, sizeof *fences->slots);
        fences->transfers = oj_lengthen(fences->transfers, count, (size_t)needed, sizeof *fences->transfers);
        fences->count = needed;
    }
    fences->transfer_count = 0;
    oj_fences_follow(fences, request->slots, request->slot_count);
    for (int i = 0; i < needed; i++) {
        oj_fenced_slot *s = &fences->slots[i];
        if (!request->placed[i].window.used) continue;
        if (!s->host && !map_host(fences, s, request->slots[i], error)) return false;
        if (!place(fences, s, &request->placed[i].window, !request->resident, error)) return false;
    }
    return true;
}

void oj_fences_release(oj_fences *fences) {
    for (int i = 0; i < fences->count; i++) unmap(fences, &fences->slots[i]);
    free(fences->slots);
    free(fences->transfers);
    *fences = (oj_fences){fences->memory_fd, fences->device, fences->lend};
}

int oj_fence_at(const oj_fences *fences, uintptr_t address) {
    for (int i = 0; i < fences->count && !fences->device; i++) {
        const oj_fenced_slot *s = &fences->slots[i];
        uintptr_t start = (uintptr_t)s->host;
        if (s->data && address >= start - FENCE && address < start + s->slot.capacity + FENCE) return i;
    }
    return -1;
}
