/* A worker as the supervisor sees it: a process that answers requests, dies, or hangs. */
#ifndef OJ_HARNESS_WORKER_PROCESS_H
#define OJ_HARNESS_WORKER_PROCESS_H

#include "harness/worker/catalog.h"
#include "harness/worker/memory.h"

#include <sys/types.h>

enum { OJ_OUTPUT_KEPT = 4096 };

typedef struct oj_process {
    pid_t pid; /* 0 when there is none */
    int socket, output_fd;
    struct oj_local *local; /* in place of a process, for a debugger */
    oj_shared_memory memory;
    struct oj_borrowed *borrowed; /* by slot */
    int borrowed_count;
    oj_text message;       /* room for a request */
    oj_text query;         /* the last one, if it was accepted */
    oj_support support[2]; /* its answer */
    oj_reply reply;
    int wait_status;
    size_t output_bytes;
    char output[OJ_OUTPUT_KEPT + 1]; /* the end of what it printed */
} oj_process;

typedef enum oj_ending {
    OJ_ANSWERED,
    OJ_DIED, /* the reply has what the worker could still say: `signal` and the rest, and the stack as text */
    OJ_TIMED_OUT, /* the reply's text may have the stack */
    OJ_INTERRUPTED,
} oj_ending;

typedef enum oj_spawn_mode {
    OJ_AMONG_OTHERS, /* its idle threads sleep: spinning ones would starve the other workers */
    OJ_ALONE,        /* they behave as they do in a user's program */
    OJ_IN_PROCESS,
} oj_spawn_mode;

typedef struct oj_descriptors {
    int socket, memory, output;
} oj_descriptors;

typedef struct oj_fork_server oj_fork_server;

/* Starts the spec's command on a worker's descriptors. Returns 0 or an errno. */
int oj_spawn(pid_t *pid, const oj_backend_spec *spec, oj_spawn_mode mode, oj_descriptors descriptors);

/* Two steps, so that several backends load at once. After the second the reply is OJ_REPLY_READY.
 * `fork_server` may be null. */
bool oj_process_spawn(oj_process *process, const oj_backend_spec *spec, int ordinal, oj_spawn_mode mode,
                      oj_fork_server *fork_server, oj_error *error);
bool oj_process_await(oj_process *process, double seconds, oj_error *error);

static inline bool oj_process_runs(const oj_process *process) {
    return process->pid || process->local;
}

/* With any ending but OJ_ANSWERED, the process has been stopped. */
oj_ending oj_process_exchange(oj_process *process, oj_request *request, double seconds);

typedef struct oj_loan {
    char **starts; /* by slot: where each window lies for this process. Null where one cannot be had */
    oj_ending ending;
} oj_loan;

/* Maps the request's slots on the worker's CUDA device, which is the GPU that oj_gpu_enter takes for
 * `beside`. */
oj_loan oj_process_borrow(oj_process *process, oj_request *request, const void *beside, double seconds,
                          oj_arena *arena);

/* Unmaps what this process has on a device of the slots that are gone. */
void oj_process_follow_slots(oj_process *process);

/* Kills the worker and its children. Does nothing where there is none. */
void oj_process_stop(oj_process *process);

/* "SIGSEGV", or null for a worker that exited by itself. */
const char *oj_process_signal_name(const oj_process *process, oj_arena *arena);

#endif
