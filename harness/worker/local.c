#include "harness/worker/local.h"

#include "harness/worker/server.h"

#include <fenv.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

struct oj_local {
    oj_server server;
    fenv_t *mode;
    jmp_buf exited;
    bool has_exited;
    int exit_status;
};

static _Thread_local oj_local *calling;
static atomic_int running;
static _Atomic pid_t host; /* a child that a kernel forks may exit */

static void enter(const oj_local *local, fenv_t *ours) {
    fegetenv(ours);
    fesetenv(local->mode);
    running++;
}

static void leave(oj_local *local, const fenv_t *ours) {
    running--;
    fegetenv(local->mode);
    fesetenv(ours);
}

oj_local *oj_local_start(const oj_backend_spec *spec, const oj_greeting *greeting, int memory_fd,
                         oj_reply *reply, oj_error *error) {
    if (!spec->module && !spec->table) {
        oj_error_set(error, "--in-process takes only backends that are shared modules");
        return NULL;
    }
    oj_local *local = calloc(1, sizeof *local);
    if (!local) oj_out_of_memory(sizeof *local);
    /* A module sets its mode only the first time that it loads. */
    if (!spec->mode->is_known) fegetenv(&spec->mode->mode);
    spec->mode->is_known = true;
    local->mode = &spec->mode->mode;
    host = getpid();
    fenv_t ours;
    enter(local, &ours);
    oj_module module = {spec->table};
    bool loaded = spec->table || oj_module_load(&module, spec->module, error);
    if (loaded) oj_server_start(&local->server, &module, greeting, memory_fd, reply);
    leave(local, &ours);
    if (loaded) return local;
    free(local);
    return NULL;
}

void oj_local_stop(oj_local *local) {
    oj_fences_release(&local->server.fences);
    oj_arena_free(&local->server.scratch);
    free(local);
}

bool oj_local_prepare(const oj_local *local, oj_error *error) {
    const oj_device *device = local->server.fences.device;
    oj_note note = {sizeof note, error->text, sizeof error->text};
    if (!device) return true;
    if (device->open(local->server.ordinal, &note) != OJ_OK) return false;
    if (device->check(&note) == OJ_OK) return true;
    /* The first check has cleared any error that does not stick. */
    return device->check(&note) == OJ_OK ||
           oj_fail_in(
               error,
               "the device has been lost to this process by an earlier error; only a worker outlives that");
}

oj_fences *oj_local_fences(oj_local *local) {
    return &local->server.fences;
}

bool oj_local_handle(oj_local *local, oj_request *request, oj_reply *reply, int *exit_status) {
    fenv_t ours;
    enter(local, &ours);
    calling = local;
    local->has_exited = false;
    if (setjmp(local->exited) == 0) oj_server_handle(&local->server, request, reply);
    calling = NULL;
    leave(local, &ours);
    *exit_status = local->exit_status;
    return !local->has_exited;
}

bool oj_local_catch_exit(int status) {
    if (!running || getpid() != host) return false;
    oj_local *local = calling;
    if (!local) return true;
    local->has_exited = true;
    local->exit_status = status;
    longjmp(local->exited, 1);
}
