/* The supervisor's view of a worker's slots on a CUDA device. */
#include "base/gpu_memory.h"
#include "harness/worker/local.h"
#include "harness/worker/process.h"

#include <stdlib.h>
#include <unistd.h>

typedef struct oj_borrowed {
    oj_slot slot; /* for which it was mapped */
    char *memory;
    size_t bytes;
} oj_borrowed;

static void give_back(oj_borrowed *borrowed) {
    oj_error ignored;
    if (!borrowed->memory) return;
    const bool entered = oj_gpu_enter(borrowed->memory, &ignored);
    OJ_ENGINE(oj_engine_give_back)(borrowed->memory, borrowed->bytes);
    if (entered) oj_gpu_leave(&ignored);
    *borrowed = (oj_borrowed){0};
}

void oj_process_follow_slots(oj_process *process) {
    const oj_shared_memory *memory = &process->memory;
    if (process->local) oj_fences_follow(oj_local_fences(process->local), memory->slots, memory->count);
    for (int i = 0; i < process->borrowed_count; i++)
        if (i >= memory->count || memcmp(&process->borrowed[i].slot, &memory->slots[i], sizeof(oj_slot)) != 0)
            give_back(&process->borrowed[i]);
    if (memory->count) return;
    free(process->borrowed);
    process->borrowed = NULL;
    process->borrowed_count = 0;
}

static oj_ending borrow(oj_process *process, oj_request request, int slot, const void *beside,
                        double seconds) {
    oj_error ignored;
    request.lends = true;
    request.lent_slot = slot;
    const oj_ending ending = oj_process_exchange(process, &request, seconds);
    if (ending != OJ_ANSWERED || process->reply.fd < 0) return ending;
    if (oj_gpu_enter(beside, &ignored)) {
        const size_t bytes = process->reply.lent_bytes;
        process->borrowed[slot] = (oj_borrowed){process->memory.slots[slot],
                                                OJ_ENGINE(oj_engine_borrow)(process->reply.fd, bytes), bytes};
        oj_gpu_leave(&ignored);
    }
    close(process->reply.fd);
    return ending;
}

static char **windows_here(oj_process *process, oj_request *request, char **starts) {
    oj_fences *fences = oj_local_fences(process->local);
    oj_error ignored;
    request->slots = process->memory.slots;
    request->slot_count = process->memory.count;
    if (!oj_fences_arrange(fences, request, &ignored)) return NULL;
    for (int i = 0; i < oj_slot_count(request->problem->op); i++)
        if (request->placed[i].window.used)
            starts[i] = fences->slots[i].data - request->placed[i].window.data_offset;
    return starts;
}

oj_loan oj_process_borrow(oj_process *process, oj_request *request, const void *beside, double seconds,
                          oj_arena *arena) {
    const int count = oj_slot_count(request->problem->op);
    char **starts = OJ_NEW(arena, char *, count);
    if (process->local) return (oj_loan){windows_here(process, request, starts)};
    oj_process_follow_slots(process);
    if (count > process->borrowed_count) {
        process->borrowed = oj_lengthen(process->borrowed, (size_t)process->borrowed_count, (size_t)count,
                                        sizeof(oj_borrowed));
        process->borrowed_count = count;
    }
    for (int i = 0; i < count; i++) {
        const oj_window *window = &request->placed[i].window;
        if (!window->used) continue;
        const oj_ending ending =
            process->borrowed[i].memory ? OJ_ANSWERED : borrow(process, *request, i, beside, seconds);
        if (ending != OJ_ANSWERED || !process->borrowed[i].memory) return (oj_loan){NULL, ending};
        starts[i] = oj_window_start(window, process->borrowed[i].memory, process->borrowed[i].bytes);
    }
    return (oj_loan){starts};
}
