/* The worker's side of the protocol: starts a backend, and turns requests into its calls. */
#ifndef OJ_HARNESS_WORKER_SERVER_H
#define OJ_HARNESS_WORKER_SERVER_H

#include "harness/worker/fences.h"
#include "harness/worker/module.h"

typedef struct oj_server {
    oj_backend backend; /* the module's table, with the members that it is too old to have as zeros */
    oj_device device;   /* likewise */
    const char *(*launch_error)(void);
    int ordinal;
    oj_fences fences;
    oj_arena scratch; /* of one request */
} oj_server;

/* The reply is OJ_REPLY_READY or OJ_REPLY_REFUSED. */
void oj_server_start(oj_server *server, const oj_module *module, const oj_greeting *greeting, int memory_fd,
                     oj_reply *reply);

void oj_server_handle(oj_server *server, oj_request *request, oj_reply *reply);

/* Whether the table's list of operators, if it has one, names this one. */
bool oj_server_lists(const oj_server *server, const char *op);

/* Whether the table lists "PREFIX*" for it. Such definitions come whole, even with OJ_STEP_BY_STEP. */
bool oj_server_lists_family(const oj_server *server, const char *op);

/* A worker process's life, from the greeting to the supervisor's hanging up. It loads the module at
 * `path` where `table` is null. Returns an exit status. */
int oj_serve(const oj_backend *table, const char *path);

#endif
