#include "harness/worker/fork_server.h"

#include "harness/worker/interrupt.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MILLISECONDS_TO_ANSWER = 180000 };

static void start(oj_fork_server *fork_server, const oj_backend_spec *spec, oj_spawn_mode mode) {
    fork_server->was_started = true;
    int sockets[2];
    /* The fork server orphans each worker, so that this process adopts it and can wait for it. */
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) != 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) != 0)
        return;
    oj_backend_spec command = *spec;
    command.argv[OJ_LENGTH(command.argv) - 2] = "fork_server";
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null < 0 ||
        oj_spawn(&fork_server->pid, &command, mode, (oj_descriptors){sockets[1], null, null}) != 0) {
        fork_server->pid = 0;
        close(sockets[0]);
    }
    fork_server->socket = sockets[0];
    close(sockets[1]);
    if (null >= 0) close(null);
}

static bool send_descriptors(int socket, oj_descriptors descriptors) {
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof descriptors)];
    } control = {.bytes = {0}};
    control.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof descriptors), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(&control.header), &descriptors, sizeof descriptors);
    char byte = 0;
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    return sendmsg(socket, &message, MSG_NOSIGNAL) == 1;
}

static pid_t receive_pid(int socket) {
    struct pollfd fds[] = {{socket, POLLIN, 0}, {oj_interrupt_fd(), POLLIN, 0}};
    while (poll(fds, OJ_LENGTH(fds), MILLISECONDS_TO_ANSWER) < 0 && errno == EINTR) {
    }
    int32_t pid = 0;
    return fds[0].revents && recv(socket, &pid, sizeof pid, 0) == sizeof pid && pid > 1 ? pid : 0;
}

pid_t oj_fork_server_fork(oj_fork_server *fork_server, const oj_backend_spec *spec, oj_spawn_mode mode,
                          oj_descriptors descriptors) {
    pthread_mutex_lock(&fork_server->lock);
    if (!fork_server->was_started) start(fork_server, spec, mode);
    bool asked = fork_server->pid && send_descriptors(fork_server->socket, descriptors);
    pid_t worker = asked ? receive_pid(fork_server->socket) : 0;
    if (!worker) oj_fork_server_close(fork_server);
    pthread_mutex_unlock(&fork_server->lock);
    return worker;
}

void oj_fork_server_close(oj_fork_server *fork_server) {
    if (!fork_server->pid) return;
    kill(-fork_server->pid, SIGKILL);
    while (waitpid(fork_server->pid, NULL, 0) < 0 && errno == EINTR) {
    }
    close(fork_server->socket);
    fork_server->pid = 0;
}
