/* The workers of one backend. They start when they are first needed, and live until a fault. */
#ifndef OJ_HARNESS_WORKER_POOL_H
#define OJ_HARNESS_WORKER_POOL_H

#include "harness/worker/fork_server.h"
#include "harness/worker/turn.h"

#include <pthread.h>

enum { OJ_DEFAULT_TIMEOUT = 60 };

typedef struct oj_pool_limits {
    int jobs;       /* the threads that will ask for workers */
    int per_device; /* workers on each device */
    double timeout; /* of a call, in seconds */
    oj_spawn_mode mode;
    size_t kept_bytes; /* of shared memory, by each worker between two checks */
} oj_pool_limits;

typedef struct oj_worker {
    oj_process process;
    struct oj_pool *pool;
    struct oj_worker *next_idle, *older;
    int ordinal;
    bool has_run;      /* so its next process is a replacement */
    bool recovering;   /* it has been replaced since it was acquired */
    bool was_resident; /* since then, a call's windows have stayed on the GPU */
    pthread_t user;    /* the thread that acquired it last */
    oj_turn turn;
    /* While a call is under way: for the last words of a process that the backend shares. */
    struct oj_trial *_Atomic trial;
    const oj_request *request;
    /* The checks that this process has run, oldest first. It is emptied with each new process. */
    struct oj_past_check *history;
    size_t history_count, history_capacity;
} oj_worker;

typedef struct oj_variants {
    const char *op;
    bool listed;        /* the backend's table does not leave the operator out */
    const char **names; /* the default one first; the one name "" where it has none */
    int count;
    int usual_count; /* the others run only when they are named */
} oj_variants;

typedef struct oj_pool {
    oj_arena arena;
    oj_backend_spec spec;
    oj_pool_limits limits;
    oj_profile profile;
    const char *versions;
    bool is_broken;        /* it did not start though it had its device, or its worker died */
    oj_variants *variants; /* of each operator that the backend lists */
    int listed_count;

    pthread_mutex_t lock;
    pthread_cond_t released;
    oj_fork_server fork_server;
    oj_worker *idle, *newest; /* the second leads to all the others */
    /* A replacement takes seconds on a device, so a worker that is recovering is not `active`, and
     * others may start beside it. */
    int size, most_workers, active, most_active;
    bool eager;   /* see oj_request */
    bool watched; /* by a thread that spins until `releases` grows */
    _Atomic unsigned releases;
    struct oj_pool *fallback;
    const char *fallback_failure;
} oj_pool;

/* Two steps, so that several backends load at once. The pool is to be closed whatever they return. */
bool oj_pool_begin(oj_pool *pool, const char *backend, const oj_pool_limits *limits, oj_error *error);
bool oj_pool_begin_with(oj_pool *pool, const oj_backend_spec *spec, const oj_pool_limits *limits,
                        oj_error *error);
bool oj_pool_await(oj_pool *pool, oj_error *error);

const oj_variants *oj_pool_variants(const oj_pool *pool, const oj_op *op);

/* Whether the backend runs a defined operator from its steps. It does not if it lists a shipped one as its
 * own. */
bool oj_pool_takes_steps(const oj_pool *pool, const oj_op *op);

/* `wanted` if the operator has that variant, or else its default one. */
const char *oj_pool_variant(const oj_pool *pool, const oj_op *op, const char *wanted);

/* No worker may be in use. */
void oj_pool_close(oj_pool *pool);

/* Waits for a free worker. Its process may not be running: see oj_worker_ensure. */
oj_worker *oj_pool_acquire(oj_pool *pool);
void oj_pool_release(oj_worker *worker);

/* Whether the supervisor can reach the slots of the pool's workers on their GPU. */
static inline bool oj_pool_lends_slots(const oj_pool *pool) {
    return pool->profile.on_cuda && (pool->profile.lends || pool->limits.mode == OJ_IN_PROCESS);
}

/* Starts the worker's process unless it runs. */
bool oj_worker_ensure(oj_worker *worker, oj_error *error);

/* Waits for the worker's turn on its device, if the call is so small that changing workers would outlast it.
 */
void oj_worker_take_turn(oj_worker *worker, const oj_request *request);

/* The pool of the backend that the table names as its fallback. Null, with the reason, where there
 * is none or it cannot start. It is this pool's own, so that holding a worker of each cannot deadlock. */
oj_pool *oj_pool_fallback(oj_pool *pool, const char **reason);

#endif
