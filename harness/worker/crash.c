#include "harness/worker/crash.h"

#include <backtrace.h>
#include <dlfcn.h>
#include <opjudge/worker.h>
#include <signal.h>
#include <sys/resource.h>
#include <ucontext.h>
#include <unistd.h>

enum { MOST_FRAMES = 40, SECONDS_FOR_STACK = 10, SECONDS_FOR_NAMES = 1 };

static const oj_fences *watched;
static oj_reply last_words;
static struct backtrace_state *symbols;

typedef struct walk {
    struct backtrace_state *state;
    char *text;
    bool demangling;
    uintptr_t interrupted; /* frames before this one are the handler's own */
    int frames;
    size_t length;
} walk;

static void ignore_error(void *data, const char *message, int number) {
    (void)data;
    (void)message;
    (void)number;
}

static void take_symbol(void *data, uintptr_t pc, const char *name, uintptr_t start, uintptr_t size) {
    (void)pc;
    (void)start;
    (void)size;
    *(const char **)data = name;
}

/* The demangler is there in any process that has C++ frames. It allocates, which may hang on a
 * damaged heap, so the raw names have been sent by then. */
static const char *demangled(const char *name) {
    char *(*demangle)(const char *, char *, size_t *, int *);
    void *runtime = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);
    void *symbol = runtime ? dlsym(runtime, "__cxa_demangle") : NULL;
    memcpy(&demangle, &symbol, sizeof symbol);
    const char *plain = demangle ? demangle(name, NULL, NULL, NULL) : NULL;
    return plain ? plain : name;
}

static const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static int add_frame(void *data, uintptr_t pc, const char *file, int line, const char *function) {
    walk *w = data;
    if (pc == w->interrupted && w->interrupted) *w = (walk){w->state, w->text, w->demangling};
    if (pc == UINTPTR_MAX) return 1;
    if (!function) backtrace_syminfo(w->state, pc, take_symbol, ignore_error, &function);
    if (function && w->demangling && strncmp(function, "_Z", 2) == 0) function = demangled(function);
    if (file && strstr(file, "harness/worker/serve")) return 1; /* the rest is the worker's loop */
    if (function && strcmp(function, "_PyEval_EvalFrameDefault") == 0) return 1; /* or the interpreter */

    char *end = w->text + w->length;
    Dl_info module = {0};
    dladdr((void *)pc, &module);                /* NOLINT(performance-no-int-to-ptr) */
    if (!function) function = module.dli_sname; /* in a module that was loaded after the symbols were read */
    if (file)
        w->length += (size_t)snprintf(end, 512, "%.300s at %.100s:%d\n", function ? function : "?",
                                      base_name(file), line);
    else
        w->length += (size_t)snprintf(end, 512, "%.300s in %.100s+%#zx\n", function ? function : "?",
                                      module.dli_fname ? base_name(module.dli_fname) : "?",
                                      (size_t)(pc - (uintptr_t)module.dli_fbase));
    return ++w->frames >= MOST_FRAMES;
}

static uintptr_t interrupted_at(const ucontext_t *context) {
#if defined(__x86_64__)
    return (uintptr_t)context->uc_mcontext.gregs[REG_RIP];
#elif defined(__aarch64__)
    return context->uc_mcontext.pc;
#else
    (void)context;
    return 0;
#endif
}

void oj_describe_stack(oj_reply *reply, const void *context, bool demangling) {
    /* Made only now, because it lists the loaded modules once. */
    if (!symbols) symbols = backtrace_create_state(NULL, 0, ignore_error, NULL);
    walk w = {symbols, reply->text, demangling, interrupted_at(context)};
    if (symbols) backtrace_full(symbols, 0, add_frame, ignore_error, &w);
    reply->text[w.length] = '\0';
}

void oj_describe_signal(oj_reply *reply, const oj_fences *fences, const siginfo_t *info) {
    int number = info->si_signo;
    oj_reply_reset(reply, OJ_REPLY_SIGNAL);
    reply->signal = number;
    reply->has_address =
        (number == SIGSEGV || number == SIGBUS) && info->si_code > 0 && info->si_code != SI_KERNEL;
    if (!reply->has_address) return;
    reply->address = (uintptr_t)info->si_addr;
    reply->slot = oj_fence_at(fences, reply->address);
    if (reply->slot >= 0)
        reply->distance = (int64_t)(reply->address - (uintptr_t)fences->slots[reply->slot].data);
}

static void send_stack(const void *context, bool demangling) {
    oj_reply_reset(&last_words, OJ_REPLY_STACK);
    oj_describe_stack(&last_words, context, demangling);
    oj_send_reply(&last_words);
}

static void on_fatal_signal(int number, siginfo_t *info, void *context) {
    (void)number;
    static bool taken; /* with a builtin: beside GCC's folder of headers, Clang cannot use <stdatomic.h> */
    while (__atomic_test_and_set(&taken, __ATOMIC_SEQ_CST))
        pause(); /* one thread tells; the others wait for the end */
    signal(SIGALRM, SIG_DFL);
    alarm(SECONDS_FOR_STACK);
    oj_describe_signal(&last_words, watched, info);
    oj_send_reply(&last_words);
    send_stack(context, false);
    alarm(SECONDS_FOR_NAMES); /* the symbols are read by now, so only a locked heap takes longer */
    if (strstr(last_words.text, "_Z")) send_stack(context, true);
    raise(SIGKILL);
}

void oj_worker_read_symbols(void) {
    const char *name = NULL;
    symbols = backtrace_create_state(NULL, 0, ignore_error, NULL);
    if (symbols) backtrace_syminfo(symbols, 0, take_symbol, ignore_error, &name);
}

void oj_report_crashes(const oj_fences *fences) {
    static char stack[512 << 10]; /* reading debug information is deeply recursive */
    watched = fences;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    struct sigaction action = {.sa_sigaction = on_fatal_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    const int fatal[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGQUIT};
    sigemptyset(&action.sa_mask);
    for (int i = 0; i < OJ_LENGTH(fatal); i++) sigaddset(&action.sa_mask, fatal[i]);
    for (int i = 0; i < OJ_LENGTH(fatal); i++) sigaction(fatal[i], &action, NULL);
}
