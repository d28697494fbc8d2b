/* What the supervisor and a worker say to each other. Messages go over a socket of their own, and
 * tensors lie in slots of one shared memory file. Each request stands alone: a worker keeps nothing
 * between two of them but its mappings. */
#ifndef OJ_HARNESS_WORKER_PROTOCOL_H
#define OJ_HARNESS_WORKER_PROTOCOL_H

#include "judge/results.h"

#include <limits.h>
#include <opjudge/backend.h>
#include <sys/types.h>

enum { OJ_SOCKET_FD = 3, OJ_MEMORY_FD = 4 };

/* After these two come a call's inputs, its results as judge/results.h numbers them, and the upstream
 * gradient of each output. */
enum { OJ_SLOT_SAVED, OJ_SLOT_WORKSPACE, OJ_FIRST_TENSOR_SLOT };

static inline int oj_input_slot(int input) {
    return OJ_FIRST_TENSOR_SLOT + input;
}

static inline int oj_result_slot(const oj_op *op, int result) {
    return oj_input_slot(op->input_count) + result;
}

static inline int oj_upstream_slot(const oj_op *op, int output) {
    return oj_result_slot(op, oj_result_count(op)) + output;
}

static inline int oj_slot_count(const oj_op *op) {
    return oj_upstream_slot(op, op->output_count);
}

/* A range of the memory file, which a worker maps between two unmapped ones. */
typedef struct oj_slot {
    uint64_t file_offset;
    size_t capacity;
} oj_slot;

/* The part of a slot that one phase uses, canaries included. It touches one of the two fences, and
 * it is what travels to a device and back. The workspace lies just before its window. */
typedef struct oj_window {
    bool used, at_start;
    size_t bytes;
    int64_t data_offset;
} oj_window;

static inline char *oj_window_start(const oj_window *window, char *slot, size_t capacity) {
    return window->at_start ? slot : slot + capacity - window->bytes;
}

/* The supervisor's first message. */
typedef struct oj_greeting {
    uint64_t stamp; /* oj_protocol_stamp */
    int ordinal;    /* of the device to use */
    char modules[PATH_MAX];
} oj_greeting;

enum { OJ_NAME_CAPACITY = 128, OJ_MESSAGE_CAPACITY = 8 << 10, OJ_TEXT_CAPACITY = 48 << 10 };

/* What a request puts in one slot. */
typedef struct oj_placed {
    oj_desc desc;
    int64_t strides[OJ_MAX_RANK];
    oj_window window;
} oj_placed;

/* harness/worker/wire.h sends it with all that it points to. */
typedef struct oj_request {
    bool query;    /* ask `supports`, for backward too if a gradient is wanted; else run `phase` */
    bool lends;    /* in place of that run, map its slots and lend `lent_slot` */
    bool eager;    /* both sides spin before they sleep */
    bool late;     /* use a stream whose inputs arrive late */
    bool resident; /* the supervisor fills and reads the windows on the device, so none travels */
    bool is_defined;
    bool from_steps, with_graph; /* see oj_pool_takes_steps; the second, if the call is valid too */
    int opset, lent_slot;
    oj_phase phase;
    double timed_seconds; /* above 0, the phase is repeated for about this long */
    uint16_t poison;
    size_t alignment, saved_bytes, workspace_bytes;
    char variant[OJ_NAME_CAPACITY];
    const oj_problem *problem; /* in a worker, a defined operator has only its signature */
    oj_placed *placed;         /* by the call's slot */
    const oj_slot *slots;      /* all that the memory file has, which may be more or fewer */
    int slot_count;
} oj_request;

/* What a worker tells of its backend. */
typedef struct oj_profile {
    char name[OJ_NAME_CAPACITY], fallback[OJ_NAME_CAPACITY];
    uint32_t flags, arithmetic;
    bool has_streams, on_cuda;
    bool lends;       /* see oj_lend_memory */
    int device_count; /* 0 on the host; in a refusal, 0 unless there is a device */
} oj_profile;

/* Whether a backend runs any defined operator, from its steps. */
static inline bool oj_takes_steps(uint32_t flags) {
    return flags & (OJ_STEP_BY_STEP | OJ_WHOLE_GRAPH);
}

#define OJ_ANY_DEFINITION "*"
/* In a list of variants, it stands before those that run only when they are named. */
#define OJ_ON_REQUEST "*"

typedef enum oj_reply_kind {
    /* The text has the versions, then a null, then a line for each operator that the table lists: its
     * name and its variants, each followed by a space. OJ_ANY_DEFINITION stands for all defined ones. */
    OJ_REPLY_READY,
    OJ_REPLY_REFUSED, /* the backend cannot start */
    OJ_REPLY_DONE,
    OJ_REPLY_SIGNAL, /* a dying worker's; OJ_REPLY_STACK follows if it can */
    OJ_REPLY_STACK,
} oj_reply_kind;

typedef struct oj_reply {
    oj_reply_kind kind;
    oj_profile profile;

    oj_status status;        /* of the backend's hooks; a query stops at the first phase that is not OJ_OK */
    oj_status device_status; /* of the device, afterwards */
    oj_phase phase;
    oj_support support[2];
    double seconds; /* of one timed call */
    int fd;         /* of a slot that is lent, or -1. The sender closes its own */
    size_t lent_bytes;

    int signal;
    bool has_address;
    uintptr_t address;
    int slot;         /* whose fence holds the address, or -1 */
    int64_t distance; /* from that slot's data to the address, in bytes */

    size_t text_bytes;
    char text[OJ_TEXT_CAPACITY];
} oj_reply;

/* Differs between two builds whose messages or lists of operators differ. */
uint64_t oj_protocol_stamp(void);

/* Sends the reply with its text up to `text_bytes`, or up to its null where that is 0. Safe in a
 * signal handler. */
bool oj_send_reply(oj_reply *reply);

/* As recv. */
ssize_t oj_receive_reply(int socket, oj_reply *reply);

/* Looks at the socket for a short while before the caller goes to sleep on it. Waking a thread
 * costs as much as a small call on a GPU does, so this pays where there are cores to spare. */
void oj_spin_on(int socket);

/* Empties all but the text's tail. */
void oj_reply_reset(oj_reply *reply, oj_reply_kind kind);

/* Repeats a 16-bit pattern. */
void oj_fill_pattern(void *memory, uint16_t pattern, size_t bytes);

#endif
