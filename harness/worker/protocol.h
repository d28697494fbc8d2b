/* What the supervisor and a worker say to each other. Messages go over a socket of their own, and
 * tensors lie in slots of one shared memory file. Each request stands alone: a worker keeps nothing
 * between two of them but its mappings. */
#ifndef OJ_HARNESS_WORKER_PROTOCOL_H
#define OJ_HARNESS_WORKER_PROTOCOL_H

#include "ops/op.h"

#include <limits.h>
#include <opjudge/backend.h>

enum { OJ_SOCKET_FD = 3, OJ_MEMORY_FD = 4 };

/* The results and then the gradients have the slots from OJ_SLOT_RESULT on, in their own order. */
enum {
    OJ_SLOT_INPUT = 0,
    OJ_SLOT_RESULT = OJ_SLOT_INPUT + OJ_MAX_INPUTS,
    OJ_SLOT_GRAD = OJ_SLOT_RESULT + OJ_MAX_OUTPUTS,
    OJ_SLOT_UPSTREAM = OJ_SLOT_GRAD + OJ_MAX_INPUTS,
    OJ_SLOT_SAVED,
    OJ_SLOT_WORKSPACE,
    OJ_SLOT_COUNT,
    OJ_TENSOR_SLOTS = OJ_SLOT_SAVED,
};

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

typedef struct oj_request {
    bool query; /* ask `supports`, for backward too if a gradient is wanted; else run `phase` */
    bool eager; /* both sides spin before they sleep */
    bool late;  /* use a stream whose inputs arrive late */
    oj_phase phase;
    int op;
    double timed_seconds; /* above 0, the phase is repeated for about this long */
    uint16_t poison;
    size_t alignment, saved_bytes, workspace_bytes;
    char variant[OJ_NAME_CAPACITY];
    oj_desc descs[OJ_TENSOR_SLOTS];
    int64_t strides[OJ_TENSOR_SLOTS][OJ_MAX_RANK];
    oj_slot slots[OJ_SLOT_COUNT];
    oj_window windows[OJ_SLOT_COUNT];
    oj_attr attrs[OJ_MAX_ATTRS]; /* their pointers mean nothing to the worker */
} oj_request;

/* What a worker tells of its backend. */
typedef struct oj_profile {
    char name[OJ_NAME_CAPACITY], fallback[OJ_NAME_CAPACITY];
    uint32_t flags, arithmetic;
    bool has_streams;
    int device_count; /* 0 on the host; in a refusal, 0 unless there is a device */
} oj_profile;

typedef enum oj_reply_kind {
    /* The text has the versions, then a null, then a line for each operator: "-" where the table
     * leaves it out, else its variants, each followed by a space. */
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

/* Looks at the socket for a short while before the caller goes to sleep on it. Waking a thread
 * costs as much as a small call on a GPU does, so this pays where there are cores to spare. */
void oj_spin_on(int socket);

/* Empties all but the text's tail. */
void oj_reply_reset(oj_reply *reply, oj_reply_kind kind);

/* Repeats a 16-bit pattern. */
void oj_fill_pattern(void *memory, uint16_t pattern, size_t bytes);

#endif
