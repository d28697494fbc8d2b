#include "harness/worker/process.h"

#include "base/locate.h"
#include "base/parallel.h"
#include "harness/worker/fork_server.h"
#include "harness/worker/interrupt.h"
#include "harness/worker/local.h"
#include "harness/worker/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static const double SECONDS_FOR_LAST_WORDS = 12, SECONDS_FOR_HUNG_STACK = 3;

static const char BLOCKING[] = "CUDA_LAUNCH_BLOCKING=";

/* The user's own settings win, but for the one that would defeat the stream probe. A worker waits for the
 * device after each call anyway. */
static char **worker_environment(oj_arena *arena, oj_spawn_mode mode) {
    size_t count = 0;
    while (environ[count]) count++;
    char **environment = OJ_NEW(arena, char *, count + 4);
    count = 0;
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, BLOCKING, strlen(BLOCKING)) != 0) environment[count++] = *entry;
    if (mode == OJ_AMONG_OTHERS && !getenv("OMP_WAIT_POLICY"))
        environment[count++] = oj_copy_text(arena, "OMP_WAIT_POLICY=passive");
    if (!getenv("OMP_NUM_THREADS") && oj_is_under_quota()) /* OpenMP goes by the affinity alone */
        environment[count++] = oj_format(arena, "OMP_NUM_THREADS=%d", oj_core_count());
    if (!getenv("PYTHONUNBUFFERED")) environment[count] = oj_copy_text(arena, "PYTHONUNBUFFERED=1");
    return environment;
}

static const char *const *command_of(const oj_backend_spec *spec) {
    return spec->command ? spec->command : spec->argv;
}

/* In a process group of its own: Ctrl-C is for the supervisor, and one signal ends its children too. */
int oj_spawn(pid_t *pid, const oj_backend_spec *spec, oj_spawn_mode mode, oj_descriptors descriptors) {
    const int from[] = {descriptors.output, descriptors.output, descriptors.socket, descriptors.memory};
    const int to[] = {1, 2, OJ_SOCKET_FD, OJ_MEMORY_FD};
    int raised[OJ_LENGTH(from)];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0);
    for (int i = 0; i < OJ_LENGTH(from); i++) {
        raised[i] = fcntl(from[i], F_DUPFD_CLOEXEC, OJ_MEMORY_FD + 1); /* no source may be a target */
        posix_spawn_file_actions_adddup2(&actions, raised[i], to[i]);
    }
    posix_spawnattr_t attributes;
    sigset_t signals;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);

    oj_arena arena = {0};
    int failure = posix_spawnp(pid, command_of(spec)[0], &actions, &attributes,
                               (char *const *)command_of(spec), worker_environment(&arena, mode));
    oj_arena_free(&arena);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    for (int i = 0; i < OJ_LENGTH(from); i++) close(raised[i]);
    return failure;
}

static bool start_process(oj_process *process, const oj_backend_spec *spec, oj_spawn_mode mode,
                          oj_fork_server *fork_server, const oj_greeting *greeting, oj_error *error) {
    int sockets[2] = {-1, -1}, pipes[2] = {-1, -1}, failure = 0;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) != 0 || pipe2(pipes, O_CLOEXEC) != 0 ||
        fcntl(pipes[0], F_SETFL, O_NONBLOCK) != 0 || send(sockets[0], greeting, sizeof *greeting, 0) < 0)
        failure = errno;
    oj_descriptors descriptors = {sockets[1], process->memory.fd, pipes[1]};
    process->pid = !failure && fork_server ? oj_fork_server_fork(fork_server, spec, mode, descriptors) : 0;
    if (!failure && !process->pid) failure = oj_spawn(&process->pid, spec, mode, descriptors);
    for (int end = failure ? 0 : 1; end < 2; end++) {
        if (sockets[end] >= 0) close(sockets[end]);
        if (pipes[end] >= 0) close(pipes[end]);
    }
    process->socket = sockets[0];
    process->output_fd = pipes[0];
    if (failure) process->pid = 0;
    return !failure ||
           oj_fail(error, "cannot run %s: %s%s", command_of(spec)[0], strerror(failure),
                   spec->module || spec->command ? "" : " (OPJUDGE_PYTHON names the interpreter)");
}

bool oj_process_spawn(oj_process *process, const oj_backend_spec *spec, int ordinal, oj_spawn_mode mode,
                      oj_fork_server *fork_server, oj_error *error) {
    process->output_bytes = 0;
    process->output[0] = '\0';
    if (!oj_shared_open(&process->memory, error)) return false;
    oj_greeting greeting = {.stamp = oj_protocol_stamp(), .ordinal = ordinal};
    snprintf(greeting.modules, sizeof greeting.modules, "%s",
             spec->modules ? spec->modules : oj_locate()->modules);
    if (mode == OJ_IN_PROCESS)
        process->local = oj_local_start(spec, &greeting, process->memory.fd, &process->reply, error);
    if (mode == OJ_IN_PROCESS ? process->local != NULL
                              : start_process(process, spec, mode, fork_server, &greeting, error))
        return true;
    oj_shared_close(&process->memory);
    return false;
}

/* Reads what is waiting, at most as much as a pipe holds, since a kernel may print without end. */
static void read_output(oj_process *process) {
    char chunk[OJ_OUTPUT_KEPT];
    for (int round = 0; round < 16 && process->output_fd >= 0; round++) {
        ssize_t got = read(process->output_fd, chunk, sizeof chunk);
        if (got == 0) {
            close(process->output_fd);
            process->output_fd = -1;
        }
        if (got <= 0) return;
        size_t kept = (size_t)oj_min((int64_t)process->output_bytes, OJ_OUTPUT_KEPT - got);
        memmove(process->output, process->output + process->output_bytes - kept, kept);
        for (ssize_t i = 0; i < got; i++) process->output[kept++] = chunk[i] ? chunk[i] : ' ';
        process->output[kept] = '\0';
        process->output_bytes = kept;
    }
}

static oj_ending receive(oj_process *process, oj_reply *reply, double seconds) {
    double deadline = oj_seconds() + seconds;
    for (;;) {
        struct pollfd fds[] = {
            {process->socket, POLLIN, 0}, {process->output_fd, POLLIN, 0}, {oj_interrupt_fd(), POLLIN, 0}};
        int ready = poll(fds, OJ_LENGTH(fds), (int)fmin(fmax(ceil(seconds * 1e3), 0), 1e6));
        if (ready > 0 && fds[2].revents) return OJ_INTERRUPTED;
        if (ready > 0 && fds[1].revents) read_output(process);
        if (ready > 0 && fds[0].revents) {
            ssize_t got = oj_receive_reply(process->socket, reply);
            /* A worker that dies with a request unread resets the socket before its last words are read. */
            if (got < 0 && (errno == EINTR || errno == ECONNRESET)) continue;
            if (got <= (ssize_t)offsetof(oj_reply, text)) return OJ_DIED;
            ((char *)reply)[got - 1] = '\0';
            return OJ_ANSWERED;
        }
        seconds = deadline - oj_seconds();
        if (seconds <= 0) return OJ_TIMED_OUT;
    }
}

void oj_process_stop(oj_process *process) {
    if (!oj_process_runs(process)) return;
    if (process->local) {
        oj_local_stop(process->local);
    } else {
        kill(-process->pid, SIGKILL);
        while (waitpid(process->pid, &process->wait_status, 0) < 0 && errno == EINTR) {
        }
        read_output(process);
        close(process->socket);
        if (process->output_fd >= 0) close(process->output_fd);
    }
    oj_shared_close(&process->memory);
    free(process->message.data);
    free(process->query.data);
    process->message = process->query = (oj_text){0};
    process->pid = 0;
    process->local = NULL;
    oj_process_follow_slots(process);
}

/* Keeps the last stack that a dying worker sends as the reply's text. */
static void collect_stack(oj_process *process, double seconds) {
    oj_reply *more = malloc(sizeof *more);
    while (more && receive(process, more, seconds) == OJ_ANSWERED)
        if (more->kind == OJ_REPLY_STACK) snprintf(process->reply.text, sizeof more->text, "%s", more->text);
    free(more);
}

static oj_ending await_reply(oj_process *process, double seconds) {
    oj_reply *reply = &process->reply;
    oj_ending ending = receive(process, reply, seconds);
    if (ending == OJ_ANSWERED && reply->kind <= OJ_REPLY_DONE) return ending;
    if (ending == OJ_ANSWERED && reply->kind == OJ_REPLY_SIGNAL) {
        collect_stack(process, SECONDS_FOR_LAST_WORDS);
    } else {
        oj_reply_reset(reply, OJ_REPLY_SIGNAL);
        if (ending == OJ_TIMED_OUT && kill(process->pid, SIGQUIT) == 0)
            collect_stack(process, SECONDS_FOR_HUNG_STACK);
    }
    oj_process_stop(process);
    if (!reply->signal && WIFSIGNALED(process->wait_status)) reply->signal = WTERMSIG(process->wait_status);
    return oj_interruption() ? OJ_INTERRUPTED : ending == OJ_ANSWERED ? OJ_DIED : ending;
}

const char *oj_process_signal_name(const oj_process *process, oj_arena *arena) {
    static const char *const names[] = {
        [SIGSEGV] = "SIGSEGV", [SIGBUS] = "SIGBUS",   [SIGILL] = "SIGILL",   [SIGFPE] = "SIGFPE",
        [SIGABRT] = "SIGABRT", [SIGTRAP] = "SIGTRAP", [SIGQUIT] = "SIGQUIT", [SIGKILL] = "SIGKILL",
        [SIGTERM] = "SIGTERM", [SIGINT] = "SIGINT",   [SIGPIPE] = "SIGPIPE", [SIGHUP] = "SIGHUP"};
    int number = process->reply.signal;
    if (number <= 0) return NULL;
    return number < OJ_LENGTH(names) && names[number] ? names[number] : oj_format(arena, "signal %d", number);
}

/* Keeps the start and the end of a long reason: a traceback has its cause at one of them. */
static void set_reason(oj_error *error, const char *lead, const char *text) {
    size_t length = strlen(text), half = sizeof error->text / 2 - 64;
    while (length && text[length - 1] == '\n') length--;
    if (length <= 2 * half)
        oj_error_set(error, "%s%.*s", lead, (int)length, text);
    else
        oj_error_set(error, "%s%.*s\n...\n%.*s", lead, (int)half, text, (int)half, text + length - half);
}

bool oj_process_await(oj_process *process, double seconds, oj_error *error) {
    oj_ending ending = process->local ? OJ_ANSWERED : await_reply(process, seconds);
    if (ending == OJ_ANSWERED && process->reply.kind == OJ_REPLY_READY) return true;
    oj_process_stop(process);
    oj_arena arena = {0};
    const char *signal_name = oj_process_signal_name(process, &arena), *colon = *process->output ? ": " : "";
    if (ending == OJ_ANSWERED)
        set_reason(error, "", *process->reply.text ? process->reply.text : "it refused to start");
    else if (ending == OJ_INTERRUPTED)
        oj_error_set(error, "interrupted");
    else if (ending == OJ_TIMED_OUT)
        oj_error_set(error, "its worker did not start within %g seconds", seconds);
    else if (signal_name)
        set_reason(error, oj_format(&arena, "its worker died of %s%s", signal_name, colon), process->output);
    else
        set_reason(
            error,
            oj_format(&arena, "its worker exited with status %d%s", WEXITSTATUS(process->wait_status), colon),
            process->output);
    oj_arena_free(&arena);
    return false;
}

static oj_ending exchange_here(oj_process *process, oj_request *request) {
    int status = 0;
    if (oj_local_handle(process->local, request, &process->reply, &status))
        return oj_interruption() ? OJ_INTERRUPTED : OJ_ANSWERED;
    oj_reply_reset(&process->reply, OJ_REPLY_SIGNAL);
    process->wait_status = W_EXITCODE(status & 0xff, 0);
    oj_process_stop(process);
    return OJ_DIED;
}

static oj_ending send_message(oj_process *process, const oj_request *request, double seconds) {
    oj_send_request(process->socket, &process->message);
    if (request->eager) oj_spin_on(process->socket);
    return await_reply(process, seconds); /* which also finds out why a send failed */
}

/* Probes and a case's other data repeat a query, and a round trip costs as much as a small call. */
static oj_ending ask(oj_process *process, const oj_request *request, double seconds) {
    oj_text *message = &process->message, *last = &process->query;
    oj_reply *reply = &process->reply;
    if (message->length == last->length && memcmp(message->data, last->data, last->length) == 0) {
        oj_reply_reset(reply, OJ_REPLY_DONE);
        memcpy(reply->support, process->support, sizeof reply->support);
        return OJ_ANSWERED;
    }
    last->length = 0;
    const oj_ending ending = send_message(process, request, seconds);
    if (ending != OJ_ANSWERED || reply->status != OJ_OK) return ending;
    oj_text_add_bytes(last, message->data, message->length);
    memcpy(process->support, reply->support, sizeof reply->support);
    return ending;
}

oj_ending oj_process_exchange(oj_process *process, oj_request *request, double seconds) {
    request->slots = process->memory.slots;
    request->slot_count = process->memory.count;
    if (process->local) return exchange_here(process, request);
    oj_write_request(&process->message, request);
    return (request->query ? ask : send_message)(process, request, seconds);
}
