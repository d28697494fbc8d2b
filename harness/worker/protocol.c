#include "harness/worker/protocol.h"

#include "base/parallel.h"
#include "base/random.h"
#include "ops/table.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

uint64_t oj_protocol_stamp(void) {
    uint64_t stamp = oj_random(sizeof(oj_request), sizeof(oj_reply));
    const oj_op_table *primitives = oj_primitives();
    for (int i = 0; i < primitives->count; i++) stamp = oj_random_key(stamp, primitives->ops[i]->name);
    return stamp;
}

bool oj_send_reply(oj_reply *reply) {
    if (reply->text_bytes == 0) reply->text_bytes = strlen(reply->text) + 1;
    ssize_t sent;
    do sent = send(OJ_SOCKET_FD, reply, offsetof(oj_reply, text) + reply->text_bytes, MSG_NOSIGNAL);
    while (sent < 0 && errno == EINTR);
    return sent > 0;
}

void oj_spin_on(int socket) {
    struct pollfd readable = {.fd = socket, .events = POLLIN};
    for (double until = oj_seconds() + 200e-6; poll(&readable, 1, 0) == 0 && oj_seconds() < until;) {
    }
}

void oj_reply_reset(oj_reply *reply, oj_reply_kind kind) {
    memset(reply, 0, offsetof(oj_reply, text) + 1);
    reply->kind = kind;
    reply->slot = -1;
}

void oj_fill_pattern(void *memory, uint16_t pattern, size_t bytes) {
    enum { BLOCK = 16 << 10 }; /* stays in the first-level cache while it is copied */
    char *to = memory;
    uint64_t word = pattern * UINT64_C(0x0001000100010001);
    size_t done = bytes < sizeof word ? bytes : sizeof word;
    memcpy(to, &word, done);
    while (done < bytes) {
        size_t step = done < BLOCK ? done : BLOCK;
        if (step > bytes - done) step = bytes - done;
        memcpy(to + done, to, step);
        done += step;
    }
}
