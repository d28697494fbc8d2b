/* A framework takes seconds to import, and every crash needs a new worker. So once a Python backend
 * needs a second worker, one more interpreter imports the framework, runs no kernel, and forks the
 * workers from then on. Its side is python/opjudge/fork_server.py. */
#ifndef OJ_HARNESS_WORKER_FORK_SERVER_H
#define OJ_HARNESS_WORKER_FORK_SERVER_H

#include "harness/worker/process.h"

#include <pthread.h>

/* Starts as {PTHREAD_MUTEX_INITIALIZER}. */
struct oj_fork_server {
    pthread_mutex_t lock;
    bool was_started;
    pid_t pid; /* 0 when there is none */
    int socket;
};

/* A worker on these descriptors, which is this process's child and leads a process group. Returns 0
 * where the backend cannot be forked: the caller then starts an interpreter. */
pid_t oj_fork_server_fork(oj_fork_server *fork_server, const oj_backend_spec *spec, oj_spawn_mode mode,
                          oj_descriptors descriptors);

void oj_fork_server_close(oj_fork_server *fork_server);

#endif
