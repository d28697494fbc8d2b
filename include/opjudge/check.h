/* libopjudge: checks a kernel, or judges results, inside the calling process. docs/library.md has
 * whole examples. Link with `pkg-config --libs libopjudge`.
 *
 * The library never ends the process and prints nothing, but for the last words of a kernel that
 * crashes it. When a function returns, the signal handlers and the floating-point mode are the
 * caller's again. Every struct starts with its size, and members left zero take their default.
 *
 * A function that fails returns null and says why in `error`, which may itself be null. Running out
 * of memory is such a failure. A wrong kernel is not: that is a verdict. A SIGINT that the process
 * handles goes on to its handler, and makes the calls in progress fail with "interrupted". */
#ifndef OPJUDGE_CHECK_H
#define OPJUDGE_CHECK_H

#include <opjudge/backend.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A started backend, with its fenced memory and its device. Opening one costs far more than a small
 * check, so keep it. It serves one thread at a time; different contexts work side by side. */
typedef struct oj_context oj_context;

/* At most one of `table`, `command` and `backend` names the kernels. With none, the context judges
 * the results that its cases have under "observed". */
typedef struct oj_context_options {
    size_t size;
    /* Its hooks run on the thread that asks for a check, in that thread's floating-point mode, under
     * every guard and probe. With `ops` null it is asked about every operator, defined ones too, so
     * one table can serve many kernels in turn. It must outlast the context. */
    const oj_backend *table;
    /* A program and its arguments, ending with null, which calls oj_worker_serve (worker.h). It is
     * started again after a fault, so a crash, a hang or a poisoned device is a verdict. */
    const char *const *command;
    /* What `opjudge run --backend` takes, such as "cuda" or "./libmine.so". It runs in a worker. */
    const char *backend;

    const char *modules; /* the folder with cuda/device.so; default: opjudge/ beside the library */
    int32_t device;      /* its ordinal, for a backend on one; the tables of a process share one GPU */
    double timeout;      /* of a worker's call, in seconds; default: 60 */
} oj_context_options;

OJ_EXPORT oj_context *oj_context_open(const oj_context_options *options, oj_note *error);

/* Ends its worker and frees its memory. Its conclusions stay good. Takes null. */
OJ_EXPORT void oj_context_close(oj_context *context);

typedef struct oj_question {
    size_t size;
    /* A case file's text (docs/cases.md) with one case and no matrix; it may define operators. Where
     * a tensor would have "data" or "file", {"given": 2} stands for tensors[2]. That goes for inputs,
     * upstream gradients and observed results. */
    const char *text;
    /* In host or CUDA memory, in any mix and with any strides (null: row-major), and read only during
     * the call. Each brings its dtype and shape. The kernel gets a copy of an input with the same
     * strides, unless one is negative or the case gives "layout" or "strides" itself.
     * A kDLCUDA tensor is judged on its GPU. All work that writes it must have ended. */
    const DLTensor *const *tensors;
    int32_t tensor_count;

    uint64_t seed;      /* as --seed: for fills, upstream gradients that are not given, and probes */
    const char *probes; /* "all", "none" or "layout,values"; default: all, and `values` is among them */
    /* A folder. A call with a finding is written there as a case file with its tensors, under a name
     * that replaces nothing. Default: nothing is written. */
    const char *save;
    /* Lists of names that end with null, or null. No probe changes the values of a `fixed` input, such
     * as a page table or a constant that the kernel has captured. The kernel may overwrite a `scratch`
     * input; "grad" stands for the upstream gradients. */
    const char *const *fixed, *const *scratch;
    bool terse; /* as --terse: a finding gets no diagnosis and no heat map */
} oj_question;

/* What a check found. It points to nothing of the question's or the context's. */
typedef struct oj_conclusion {
    size_t size;
    const char *verdict; /* "pass", "imprecise", "mismatch", "fault" or "unsupported": the gravest */
    const char *weak;    /* why the check says little, or null */
    const char *saved;   /* the path of the case file, or null */
    double bound_share;  /* the largest error over its bound */
} oj_conclusion;

/* Runs the case on the context's backend, or judges its observed results.
 *
 * While a `table`'s kernel runs, a fatal signal prints the finding and its stack to standard error,
 * saves the case, and then goes on to the handler that the process had before. */
OJ_EXPORT oj_conclusion *oj_context_check(oj_context *context, const oj_question *question, oj_note *error);

/* Writes the question's case to `path`, and its larger tensors beside it, without a check. Returns `path`. */
OJ_EXPORT const char *oj_question_write(const oj_question *question, const char *path, oj_note *error);

/* Makes the check in progress fail with "cancelled" before its kernel's next call. It may be called
 * from a hook, another thread or a signal handler. The next check starts afresh. */
OJ_EXPORT void oj_context_cancel(oj_context *context);

/* The conclusion as "text" (what the console shows of one check), or as the report that `opjudge run`
 * writes: "json" (docs/reports.md; it has the findings and their heat maps), "junit" or "html". It is
 * made on request, and lasts as long as the conclusion. */
OJ_EXPORT const char *oj_conclusion_show(oj_conclusion *conclusion, const char *format, oj_note *error);

/* Takes null. */
OJ_EXPORT void oj_conclusion_free(oj_conclusion *conclusion);

#ifdef __cplusplus
}
#endif
#endif
