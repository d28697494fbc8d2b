/* A worker process's main loop, and the two functions of libopjudge. */
#include "harness/worker/children.h"
#include "harness/worker/crash.h"
#include "harness/worker/server.h"
#include "harness/worker/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <opjudge/worker.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

static oj_reply reply;

static bool receive(void *message, size_t bytes) {
    ssize_t got;
    do got = recv(OJ_SOCKET_FD, message, bytes, 0);
    while (got < 0 && errno == EINTR);
    return got == (ssize_t)bytes;
}

/* Ends the worker and its children with the supervisor, even in the middle of a kernel that hangs. */
static void *watch_supervisor(void *unused) {
    struct pollfd socket = {.fd = OJ_SOCKET_FD, .events = POLLRDHUP};
    while (poll(&socket, 1, -1) <= 0) {
    }
    if (socket.revents & POLLNVAL) return unused;
    oj_end_descendants();
    kill(getpgrp() == getpid() ? 0 : getpid(), SIGKILL);
    return unused;
}

static void start_watchdog(void) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    if (pthread_create(&thread, NULL, watch_supervisor, NULL) == 0) pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

int oj_worker_refuse(const char *reason) {
    oj_reply_reset(&reply, OJ_REPLY_REFUSED);
    snprintf(reply.text, sizeof reply.text, "%s", reason);
    if (!oj_send_reply(&reply)) fprintf(stderr, "opjudge: %s\n", reason);
    return 2;
}

int oj_serve(const oj_backend *table, const char *path) {
    static oj_server server;
    oj_greeting greeting;
    if (!receive(&greeting, sizeof greeting))
        return oj_worker_refuse("only opjudge itself can start a worker");
    if (greeting.stamp != oj_protocol_stamp())
        return oj_worker_refuse("libopjudge and the opjudge program come from different builds");
    fcntl(OJ_SOCKET_FD, F_SETFD, FD_CLOEXEC);
    fcntl(OJ_MEMORY_FD, F_SETFD, FD_CLOEXEC);
    setvbuf(stdout, NULL, _IONBF, 0); /* what a kernel printed before it crashed must get out */
    oj_adopt_orphans();
    start_watchdog();
    oj_report_crashes(&server.fences);

    oj_module module = {.table = table};
    oj_error error;
    if (!table && !oj_module_load(&module, path, &error)) return oj_worker_refuse(error.text);
    oj_server_start(&server, &module, &greeting, OJ_MEMORY_FD, &reply);
    oj_report_crashes(&server.fences);
    if (!oj_send_reply(&reply) || reply.kind != OJ_REPLY_READY) return 2;
    static oj_arena arena;
    for (oj_request request; oj_receive_request(OJ_SOCKET_FD, &arena, &request); oj_arena_free(&arena)) {
        oj_server_handle(&server, &request, &reply);
        if (!oj_send_reply(&reply)) break;
        if (request.eager) oj_spin_on(OJ_SOCKET_FD);
    }
    oj_end_descendants();
    return 0;
}

int oj_worker_serve(const oj_backend *backend) {
    return backend ? oj_serve(backend, NULL) : oj_worker_refuse("the backend's table is null");
}
