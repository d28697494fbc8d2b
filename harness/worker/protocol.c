#include "harness/worker/protocol.h"

#include "base/parallel.h"
#include "base/random.h"
#include "ops/table.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

uint64_t oj_protocol_stamp(void) {
    uint64_t stamp = oj_random(sizeof(oj_request), sizeof(oj_reply));
    const oj_op_table *primitives = oj_primitives();
    for (int i = 0; i < primitives->count; i++) stamp = oj_random_key(stamp, primitives->ops[i]->name);
    return stamp;
}

typedef union attachment {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
} attachment;

bool oj_send_reply(oj_reply *reply) {
    if (reply->text_bytes == 0) reply->text_bytes = strlen(reply->text) + 1;
    struct iovec body = {reply, offsetof(oj_reply, text) + reply->text_bytes};
    struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1};
    attachment fd = {.bytes = {0}};
    if (reply->fd >= 0) {
        fd.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(fd.bytes + CMSG_LEN(0), &reply->fd, sizeof(int));
        message.msg_control = &fd;
        message.msg_controllen = sizeof fd;
    }
    ssize_t sent;
    do sent = sendmsg(OJ_SOCKET_FD, &message, MSG_NOSIGNAL);
    while (sent < 0 && errno == EINTR);
    if (reply->fd >= 0) close(reply->fd);
    return sent > 0;
}

ssize_t oj_receive_reply(int socket, oj_reply *reply) {
    struct iovec body = {reply, sizeof *reply};
    attachment fd = {.bytes = {0}};
    struct msghdr message = {
        .msg_iov = &body, .msg_iovlen = 1, .msg_control = &fd, .msg_controllen = sizeof fd};
    ssize_t got = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    reply->fd = -1;
    if (got > 0 && fd.header.cmsg_len == CMSG_LEN(sizeof(int)))
        memcpy(&reply->fd, fd.bytes + CMSG_LEN(0), sizeof(int));
    return got;
}

void oj_spin_on(int socket) {
    struct pollfd readable = {.fd = socket, .events = POLLIN};
    for (double until = oj_seconds() + 200e-6; poll(&readable, 1, 0) == 0 && oj_seconds() < until;) {
    }
}

void oj_reply_reset(oj_reply *reply, oj_reply_kind kind) {
    memset(reply, 0, offsetof(oj_reply, text) + 1);
    reply->kind = kind;
    reply->slot = reply->fd = -1;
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
