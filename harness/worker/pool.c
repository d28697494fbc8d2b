#include "harness/worker/pool.h"
#include "ops/definition.h"

#include "base/parallel.h"
#include "judge/verdict.h"

#include <signal.h>
#include <stdlib.h>

/* An interpreter with a framework takes seconds to start, and hundreds of megabytes. */
enum { MOST_INTERPRETERS = 4, MOST_RECOVERING = 7 };
enum { CORES_FOR_SPINNING = 8 }; /* for each worker: several backends may spin at once, on both sides */
enum { MOST_BYTES_IN_TURN = 512 << 10 };
static const size_t KEPT_ON_GPU = (size_t)2 << 30; /* where mapping a slot takes longer than a call on it */
static const double SECONDS_TO_START = 180, SECONDS_TO_WATCH = 1e-3;

static oj_worker *add_worker(oj_pool *pool) {
    oj_worker *worker = calloc(1, sizeof *worker);
    if (!worker) oj_out_of_memory(sizeof *worker);
    worker->pool = pool;
    worker->older = pool->newest;
    pool->newest = worker;
    worker->ordinal = pool->spec.device + pool->size++ % (int)oj_max(pool->profile.device_count, 1);
    return worker;
}

static bool spawn(oj_worker *worker, oj_error *error) {
    worker->history_count = 0;
    worker->has_run = true;
    oj_pool *pool = worker->pool;
    oj_fork_server *fork_server =
        !pool->spec.module && !pool->spec.is_guest && pool->versions ? &pool->fork_server : NULL;
    return oj_process_spawn(&worker->process, &pool->spec, worker->ordinal, pool->limits.mode, fork_server,
                            error);
}

static bool await(oj_worker *worker, oj_error *error) {
    return oj_process_await(&worker->process, fmax(SECONDS_TO_START, worker->pool->limits.timeout), error);
}

static void stand_aside(oj_worker *worker) {
    oj_pool *pool = worker->pool;
    worker->recovering = true;
    oj_turn_end(&worker->turn);
    pthread_mutex_lock(&pool->lock);
    pool->active--;
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_signal(&pool->released);
}

bool oj_worker_ensure(oj_worker *worker, oj_error *error) {
    if (oj_process_runs(&worker->process)) return true;
    if (worker->has_run && !worker->recovering) stand_aside(worker);
    if (spawn(worker, error) && await(worker, error)) return true;
    return oj_fail_in(error, "backend %s cannot start another worker", worker->pool->profile.name);
}

/* An interpreter leaves the device idle for most of a call anyway. */
void oj_worker_take_turn(oj_worker *worker, const oj_request *request) {
    if (!worker->pool->profile.device_count || !worker->pool->spec.module || request->query) return;
    size_t bytes = 0;
    for (int slot = 0; slot < oj_slot_count(request->problem->op); slot++)
        bytes += request->placed[slot].window.bytes;
    if (bytes <= MOST_BYTES_IN_TURN) oj_turn_take(&worker->turn, worker->ordinal);
}

static oj_pool new_pool(const oj_pool_limits *limits) {
    return (oj_pool){.limits = *limits,
                     .lock = PTHREAD_MUTEX_INITIALIZER,
                     .released = PTHREAD_COND_INITIALIZER,
                     .fork_server.lock = PTHREAD_MUTEX_INITIALIZER};
}

bool oj_pool_begin(oj_pool *pool, const char *backend, const oj_pool_limits *limits, oj_error *error) {
    *pool = new_pool(limits);
    return oj_backend_spec_parse(&pool->arena, backend, &pool->spec, error) &&
           spawn(pool->idle = add_worker(pool), error);
}

bool oj_pool_begin_with(oj_pool *pool, const oj_backend_spec *spec, const oj_pool_limits *limits,
                        oj_error *error) {
    *pool = new_pool(limits);
    pool->spec = *spec;
    return spawn(pool->idle = add_worker(pool), error);
}

static oj_variants read_variants(oj_arena *arena, char *line) {
    oj_variants variants = {.op = strsep(&line, " "), .listed = true};
    for (const char *c = line; *c; c++) variants.count += *c == ' ';
    variants.names = OJ_NEW(arena, const char *, variants.count + 2);
    for (int i = 0; i < variants.count;) {
        const char *name = strsep(&line, " ");
        if (strcmp(name, OJ_ON_REQUEST) == 0) {
            variants.usual_count = i;
            variants.count--;
        } else {
            variants.names[i++] = name;
        }
    }
    if (variants.count == 0) variants.names[variants.count++] = "";
    if (variants.usual_count == 0) variants.usual_count = variants.count;
    return variants;
}

bool oj_pool_await(oj_pool *pool, oj_error *error) {
    const oj_reply *ready = &pool->idle->process.reply;
    if (!await(pool->idle, error)) {
        pool->is_broken = ready->kind != OJ_REPLY_REFUSED || ready->profile.device_count;
        return false;
    }
    pool->profile = ready->profile;
    pool->versions = oj_copy_text(&pool->arena, ready->text);
    char *lines = oj_copy_text(&pool->arena, ready->text + strlen(ready->text) + 1);
    for (const char *c = lines; *c; c++) pool->listed_count += *c == '\n';
    pool->variants = OJ_NEW(&pool->arena, oj_variants, pool->listed_count);
    for (int op = 0; op < pool->listed_count; op++)
        pool->variants[op] = read_variants(&pool->arena, strsep(&lines, "\n"));

    int64_t devices = pool->profile.device_count, most = pool->limits.jobs;
    if (devices) most = oj_min(most, devices * pool->limits.per_device);
    if (!pool->spec.module) most = oj_min(most, oj_max(MOST_INTERPRETERS, devices));
    pool->most_active = (int)most;
    pool->most_workers = (int)oj_min(pool->limits.jobs, most + MOST_RECOVERING);
    pool->eager = devices && oj_core_count() >= CORES_FOR_SPINNING * most;
    return true;
}

static const oj_variants *find_listed(const oj_pool *pool, const char *op) {
    for (const oj_variants *v = pool->variants; v < pool->variants + pool->listed_count; v++)
        if (v->op[0] == op[0] && strcmp(v->op, op) == 0) return v;
    return NULL;
}

bool oj_pool_takes_steps(const oj_pool *pool, const oj_op *op) {
    return op->definition && oj_takes_steps(pool->profile.flags) &&
           !(op->definition->shipped && find_listed(pool, op->name));
}

const oj_variants *oj_pool_variants(const oj_pool *pool, const oj_op *op) {
    static const char *nameless[] = {"", NULL};
    static const oj_variants unlisted = {.names = nameless, .count = 1, .usual_count = 1};
    const oj_variants *found = oj_pool_takes_steps(pool, op) ? NULL : find_listed(pool, op->name);
    if (!found && op->definition) found = find_listed(pool, OJ_ANY_DEFINITION);
    return found ? found : &unlisted;
}

const char *oj_pool_variant(const oj_pool *pool, const oj_op *op, const char *wanted) {
    const oj_variants *variants = oj_pool_variants(pool, op);
    return oj_name_position(variants->names, wanted) >= 0 ? wanted : variants->names[0];
}

void oj_pool_close(oj_pool *pool) {
    if (pool->fallback) oj_pool_close(pool->fallback);
    oj_fork_server_close(&pool->fork_server);
    while (pool->newest) {
        oj_worker *worker = pool->newest;
        pool->newest = worker->older;
        oj_process_stop(&worker->process);
        free(worker->history);
        free(worker);
    }
    oj_arena_free(&pool->arena);
}

/* A runtime's threads spin for up to 200 ms after a call, which would count against the backend that
 * is timed next. Should this process die, the kernel hangs up on a stopped worker. */
static void suspend_if_timed(const oj_worker *worker, bool idle) {
    const oj_pool *pool = worker->pool;
    if (pool->limits.mode == OJ_ALONE && !pool->profile.device_count && worker->process.pid)
        kill(worker->process.pid, idle ? SIGSTOP : SIGCONT);
}

/* Waking a thread takes as long as a small call on a device, so the next in line stays awake for a while.
 * The lock is held. False if no worker was released. */
static bool watch(oj_pool *pool) {
    unsigned seen = pool->releases;
    pool->watched = true;
    pthread_mutex_unlock(&pool->lock);
    for (double until = oj_seconds() + SECONDS_TO_WATCH; pool->releases == seen && oj_seconds() < until;) {
    }
    pthread_mutex_lock(&pool->lock);
    pool->watched = false;
    return pool->releases != seen;
}

/* Where each thread has a worker, it gets its last one again. The scheduler then keeps the two on one core,
 * and waking another costs more than a small call does. The lock is held. */
static oj_worker *take_idle(oj_pool *pool) {
    oj_worker **place = &pool->idle;
    while (*place && !pthread_equal((*place)->user, pthread_self())) place = &(*place)->next_idle;
    if (!*place || !oj_process_runs(&(*place)->process) || pool->most_active < pool->limits.jobs)
        place = &pool->idle;
    oj_worker *worker = *place ? *place : add_worker(pool);
    *place = worker->next_idle;
    return worker;
}

oj_worker *oj_pool_acquire(oj_pool *pool) {
    pthread_mutex_lock(&pool->lock);
    bool hopeful = pool->eager;
    while (pool->active >= pool->most_active || (!pool->idle && pool->size >= pool->most_workers)) {
        if (hopeful && !pool->watched) {
            hopeful = watch(pool);
        } else {
            pthread_cond_wait(&pool->released, &pool->lock);
            hopeful = pool->eager;
        }
    }
    oj_worker *worker = take_idle(pool);
    worker->user = pthread_self();
    pool->active++;
    worker->recovering = worker->was_resident = false;
    pthread_mutex_unlock(&pool->lock);
    suspend_if_timed(worker, false);
    worker->process.output_bytes = 0;
    worker->process.output[0] = '\0';
    return worker;
}

void oj_pool_release(oj_worker *worker) {
    oj_pool *pool = worker->pool;
    oj_turn_end(&worker->turn);
    suspend_if_timed(worker, true);
    if (oj_process_runs(&worker->process)) {
        oj_shared_trim(&worker->process.memory, worker->was_resident ? KEPT_ON_GPU : pool->limits.kept_bytes);
        oj_process_follow_slots(&worker->process);
    }
    pthread_mutex_lock(&pool->lock);
    oj_worker **place = &pool->idle; /* one that is ready goes first, and one without a process last */
    while (*place && !oj_process_runs(&worker->process)) place = &(*place)->next_idle;
    worker->next_idle = *place;
    *place = worker;
    pool->active -= !worker->recovering;
    pthread_mutex_unlock(&pool->lock);
    pool->releases++;
    pthread_cond_signal(&pool->released);
}

oj_pool *oj_pool_fallback(oj_pool *pool, const char **reason) {
    pthread_mutex_lock(&pool->lock);
    const char *name = pool->profile.fallback;
    if (*name && !pool->fallback) {
        oj_error error;
        pool->fallback = OJ_NEW(&pool->arena, oj_pool, 1);
        if (!oj_pool_begin(pool->fallback, name, &pool->limits, &error) ||
            !oj_pool_await(pool->fallback, &error))
            pool->fallback_failure =
                oj_format(&pool->arena, "its fallback %s cannot start: %s", name, error.text);
    }
    *reason = pool->fallback_failure;
    oj_pool *fallback = *reason ? NULL : pool->fallback;
    pthread_mutex_unlock(&pool->lock);
    return fallback;
}
