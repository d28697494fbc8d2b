#include "harness/case/archive.h"

#include "base/locate.h"
#include "base/memory.h"
#include "harness/case/npy.h"
#include "harness/case/npy_header.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HEAD_BYTES = 128 << 10 }; /* hold the header of any .npy file that NumPy reads */

bool oj_looks_like_archive(const unsigned char *bytes, size_t size) {
    return size >= 4 && (memcmp(bytes, "PK", 2) == 0 || (bytes[0] == 0x80 && bytes[1] >= 2 && bytes[1] <= 5));
}

static bool start(oj_archive_reader *reader, oj_error *error) {
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
        return oj_fail(error, "cannot make a socket: %s", strerror(errno));
    oj_arena arena = {0};
    char *words[] = {oj_copy_text(&arena, oj_python()),
                     oj_format(&arena, "%s/python/archive.py", oj_locate()->data),
                     oj_format(&arena, "%zu", oj_machine_memory() / 4), NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, sockets[1], STDIN_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    int failure = posix_spawnp(&reader->pid, words[0], &actions, NULL, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    oj_arena_free(&arena);
    close(sockets[1]);
    reader->socket = sockets[0];
    if (!failure) return true;
    close(sockets[0]);
    reader->pid = 0;
    return oj_fail(error, "cannot run %s to read it: %s (OPJUDGE_PYTHON names the interpreter)", oj_python(),
                   strerror(failure));
}

void oj_archive_reader_stop(oj_archive_reader *reader) {
    if (!reader->pid) return;
    close(reader->socket);
    kill(reader->pid, SIGKILL);
    while (waitpid(reader->pid, NULL, 0) < 0 && errno == EINTR) {
    }
    reader->pid = 0;
}

static bool receive(const oj_archive_reader *reader, void *to, size_t size, oj_error *error) {
    for (size_t done = 0; done < size;) {
        ssize_t got = recv(reader->socket, (char *)to + done, size - done, MSG_WAITALL);
        if (got > 0) done += (size_t)got;
        if (got == 0 || (got < 0 && errno != EINTR))
            return oj_fail(error, "%s gave up in the middle of it; the file may be damaged", oj_python());
    }
    return true;
}

/* A question is strings that each end with a null. An answer is a length and that many bytes, which
 * are a message where the length is negative. */
static bool ask(const oj_archive_reader *reader, const char *words, size_t length, size_t *size,
                oj_error *error) {
    int64_t answer = 0;
    send(reader->socket, words, length, MSG_NOSIGNAL);
    if (!receive(reader, &answer, sizeof answer, error)) return false;
    *size = (size_t)answer;
    if (answer >= 0) return true;
    oj_error message = {""};
    if (receive(reader, message.text, (size_t)oj_min(-answer, sizeof message.text - 1), error))
        *error = message;
    return false;
}

static bool choose(const oj_archive_reader *reader, const char *path, const char *key, int64_t *chosen,
                   oj_error *error) {
    size_t size;
    if (!ask(reader, path, strlen(path) + 1, &size, error)) return false;
    oj_arena scratch = {0};
    char *names = oj_alloc(&scratch, size + 1);
    bool ok = receive(reader, names, size, error);
    const char **keys = OJ_NEW(&scratch, const char *, size + 1);
    for (size_t at = 0, count = 0; ok && at < size; at += strlen(names + at) + 1) keys[count++] = names + at;
    *chosen = ok ? oj_choose_key(keys, key, error) : -1;
    oj_arena_free(&scratch);
    return *chosen >= 0;
}

/* The header is checked first, so that a member which unpacks to gigabytes of nothing is refused at once. */
static bool fetch(const oj_archive_reader *reader, int64_t chosen, oj_arena *arena, oj_array *array,
                  oj_error *error) {
    char number[24];
    size_t size;
    if (!ask(reader, number, (size_t)snprintf(number, sizeof number, "%lld", (long long)chosen) + 1, &size,
             error))
        return false;
    unsigned char *bytes = oj_alloc_uninitialized(arena, size);
    size_t head = size < HEAD_BYTES ? size : HEAD_BYTES;
    oj_npy_header header;
    return receive(reader, bytes, head, error) && oj_npy_read_header(bytes, head, &header, error) &&
           oj_npy_check_size(&header, size - header.offset, error) &&
           receive(reader, bytes + head, size - head, error) &&
           oj_npy_decode(bytes + header.offset, &header, arena, array, error);
}

bool oj_archive_read(oj_archive_reader *reader, const char *path, const char *key, oj_arena *arena,
                     oj_array *array, oj_error *error) {
    int64_t chosen;
    if (!reader->pid && !start(reader, error)) return false;
    if (choose(reader, path, key, &chosen, error) && fetch(reader, chosen, arena, array, error)) return true;
    oj_archive_reader_stop(reader);
    return false;
}
