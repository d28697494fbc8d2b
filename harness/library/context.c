#include "harness/library/context.h"

#include "base/blocks.h"
#include "base/parallel.h"

#include <fenv.h>
#include <locale.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_KEPT_BYTES = 256 << 20, RECYCLED_BY_CORE = 128 << 20 };

typedef struct entry {
    bool (*work)(void *argument, oj_error *error);
    void *argument;
    oj_error error;
} entry;

static bool run_entry(void *context) {
    entry *e = context;
    return e->work(e->argument, &e->error);
}

/* Fresh pages are slow, so large blocks are recycled for as long as some thread is in the library. */
static void count_callers(int change) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static int callers;
    pthread_mutex_lock(&lock);
    callers += change;
    oj_blocks_keep(callers > 0 ? (size_t)RECYCLED_BY_CORE * (size_t)oj_core_count() : 0);
    pthread_mutex_unlock(&lock);
}

bool oj_enter(bool (*work)(void *argument, oj_error *error), void *argument, oj_note *note) {
    fenv_t callers_mode;
    fegetenv(&callers_mode);
    fesetenv(FE_DFL_ENV);
    locale_t base = duplocale(uselocale(NULL)), own = base ? newlocale(LC_NUMERIC_MASK, "C", base) : NULL;
    locale_t callers_locale = uselocale(own);
    entry e = {work, argument};
    e.error.text[0] = '\0';
    oj_watch_sigint();
    count_callers(1);
    bool ok = oj_rescue(run_entry, &e, &e.error);
    count_callers(-1);
    if (oj_unwatch_sigint()) ok = oj_fail(&e.error, "interrupted");
    if (note && note->capacity) snprintf(note->text, note->capacity, "%s", ok ? "" : e.error.text);
    uselocale(callers_locale);
    if (base) freelocale(own ? own : base);
    fesetenv(&callers_mode);
    return ok;
}

bool oj_adopt(void *own, size_t own_size, const void *given, const char *what, oj_error *error) {
    size_t size = given ? *(const size_t *)given : 0;
    if (size < sizeof size)
        return oj_fail(error, "%s is null or has no size, expected sizeof(%s)", what, what);
    memcpy(own, given, size < own_size ? size : own_size);
    return true;
}

static pthread_mutex_t device_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

void oj_take_device(const oj_context *context) {
    if (context->shares_device) pthread_mutex_lock(&device_lock);
}

void oj_leave_device(const oj_context *context) {
    if (context->shares_device) pthread_mutex_unlock(&device_lock);
}

/* A worker's findings are not confirmed: there is no earlier check that could be replayed and blamed. */
bool oj_context_start(oj_context *context, oj_error *error) {
    if (context->started_in == getpid()) return true;
    context->session = (oj_session){
        .settings = {.limits = context->limits, .unconfirmed = true, .cancelled = &context->cancelled}};
    context->started_in = getpid();
    context->session.spec = &context->spec;
    if (oj_session_open(&context->session,
                        &(const char *){context->spec.name ? context->spec.name : OJ_OBSERVED}, 1, error))
        return true;
    oj_context_stop(context);
    return false;
}

void oj_context_stop(oj_context *context) {
    if (context->started_in == getpid()) {
        oj_session_close(&context->session);
        oj_release_pinned(&context->for_case);
        oj_release_pinned(&context->for_redrawn);
    }
    context->started_in = 0;
}

static const char *const *copy_words(oj_arena *arena, const char *const *words) {
    size_t count = 0;
    while (words[count]) count++;
    const char **copy = OJ_NEW(arena, const char *, count + 1);
    for (size_t i = 0; i < count; i++) copy[i] = oj_copy_text(arena, words[i]);
    return copy;
}

static bool describe_backend(oj_context *context, const oj_context_options *options, oj_error *error) {
    oj_arena *arena = &context->arena;
    if (!!options->table + !!options->command + !!options->backend > 1)
        return oj_fail(error, "the options have more than one of `table`, `command` and `backend`");
    if (options->command && !*options->command)
        return oj_fail(error, "`command` is empty, expected a program");
    if (options->backend)
        return oj_backend_spec_parse(arena, options->backend, &context->spec, error) ||
               oj_fail_in(error, "backend %s cannot start", options->backend);
    if (options->table)
        context->spec =
            (oj_backend_spec){"table", .table = options->table, .mode = OJ_NEW(arena, oj_kept_mode, 1)};
    if (options->command)
        context->spec = (oj_backend_spec){"command", .command = copy_words(arena, options->command)};
    return true;
}

typedef struct opening {
    const oj_context_options *options;
    oj_kept_mode callers;
    oj_context *context;
} opening;

static bool open_context(void *argument, oj_error *error) {
    opening *o = argument;
    oj_context_options options = {0};
    if (!oj_adopt(&options, sizeof options, o->options, "oj_context_options", error)) return false;
    if (options.device < 0 || !(options.timeout >= 0))
        return oj_fail(error, "`device` and `timeout` must be from 0 up");
    oj_context *context = o->context = calloc(1, sizeof *context);
    if (!context) oj_out_of_memory(sizeof *context);
    context->limits = (oj_pool_limits){.jobs = 1,
                                       .per_device = 1,
                                       .timeout = options.timeout ? options.timeout : OJ_DEFAULT_TIMEOUT,
                                       .mode = options.table ? OJ_IN_PROCESS : OJ_AMONG_OTHERS,
                                       .kept_bytes = MOST_KEPT_BYTES};
    if (!describe_backend(context, &options, error)) return false;
    if (options.table) *context->spec.mode = o->callers;
    context->spec.modules = options.modules ? oj_copy_text(&context->arena, options.modules) : NULL;
    context->spec.device = options.device;
    context->spec.is_guest = true;
    context->shares_device = options.table && options.table->device > kDLCPU;
    oj_take_device(context);
    return oj_context_start(context, error);
}

oj_context *oj_context_open(const oj_context_options *options, oj_note *error) {
    opening o = {options, .callers.is_known = true};
    fegetenv(&o.callers.mode);
    bool ok = oj_enter(open_context, &o, error);
    if (o.context) oj_leave_device(o.context);
    if (ok) return o.context;
    oj_context_close(o.context);
    return NULL;
}

void oj_context_close(oj_context *context) {
    if (!context) return;
    oj_take_device(context);
    oj_context_stop(context);
    oj_leave_device(context);
    oj_arena_free(&context->arena);
    free(context);
}

void oj_context_cancel(oj_context *context) {
    if (context) context->cancelled = true;
}
