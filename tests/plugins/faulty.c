/* A contiguous f32 relu, with the one defect that -DDEFECT=NAME selects. */
#include <opjudge/backend.h>

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum defect {
    NONE,
    NULL_POINTER,
    ABORTS,
    EXITS,
    RECURSES,
    HANGS,
    FAILS,
    CHATTY,
    READS_PAST_END,
    READS_BEFORE_START,
    WRITES_PAST_END,
    WRITES_BEFORE_START,
    OVERRUNS_WORKSPACE,
    SKIPS_LAST,
    ACCUMULATES,
    READS_SAVED,
    READS_WORKSPACE,
    MODIFIES_INPUT,
    IGNORES_STRIDES,
    NEEDS_ALIGNMENT,
    DRIFTS,
    CRASHES_ONCE,     /* if the file $MARK is not there, which it then creates */
    DAMAGES_ON_SEVEN, /* elements, so that a later call with 50 crashes */
    SKEWS_ON_SEVEN,   /* elements, so that a later call with 50 is wrong */
    WAITS_ON_SEVEN,   /* elements, after it has put its process id into the file $MARK */
};

#ifndef DEFECT
#define DEFECT NONE
#endif
static enum defect defect = DEFECT;

static float *volatile nowhere;

__attribute__((noinline)) static void doomed_helper(void) {
    *nowhere = 1;
}

static int recurse(volatile int depth) {
    return depth < 0 ? 0 : recurse(depth + 1) + depth;
}

static bool first_time(void) {
    FILE *mark = fopen(getenv("MARK"), "wx");
    if (mark) fprintf(mark, "%d\n", (int)getpid());
    return mark && fclose(mark) == 0;
}

static void disturb_process(int64_t count) {
    static int64_t damaged;
    if (defect == CHATTY)
        for (int i = 0; i < 20000; i++) puts("a line of debugging output");
    if (defect == ABORTS) {
        puts("last words");
        abort();
    }
    if (defect == EXITS) exit(3);
    if (defect == RECURSES) recurse(0);
    if (defect == HANGS || (defect == WAITS_ON_SEVEN && count == 7 && first_time())) sleep(60);
    damaged |= defect == DAMAGES_ON_SEVEN && count == 7;
    if (defect == NULL_POINTER || (defect == CRASHES_ONCE && first_time()) || (damaged && count == 50))
        doomed_helper();
}

static oj_status forward(const oj_call *call) {
    static int calls;
    static bool skewed;
    float *x = call->inputs[0]->data, *y = call->outputs[0]->data, *workspace = call->workspace;
    int64_t count = oj_tensor_count(call->inputs[0]);
    disturb_process(count);
    if (defect == FAILS) return oj_refuse(call, OJ_ERROR, "the kernel gave up");
    if (defect == NEEDS_ALIGNMENT && (uintptr_t)x % 16) raise(SIGBUS);
    for (int64_t i = 0; i < count - (defect == SKIPS_LAST); i++)
        y[i] = (x[i] < 0 ? 0 : x[i]) + (defect == ACCUMULATES       ? -y[i]
                                        : defect == READS_WORKSPACE ? 0 * *workspace
                                                                    : 0);
    if (defect == READS_PAST_END) (void)*(volatile float *)&x[count];
    if (defect == READS_BEFORE_START) (void)*(volatile float *)&x[-1];
    if (defect == WRITES_PAST_END) y[count] = x[count];
    if (defect == WRITES_BEFORE_START) y[-2] = 0;
    if (defect == OVERRUNS_WORKSPACE) workspace[call->workspace_bytes / sizeof *workspace] = 0;
    if (defect == MODIFIES_INPUT) x[1] += 1;
    skewed |= defect == SKEWS_ON_SEVEN && count == 7;
    if (skewed && count == 50) y[0] += 1;
    if (defect == DRIFTS && calls++ % 2) y[0] = nextafterf(y[0], 1);
    return OJ_OK;
}

static oj_status backward(const oj_call *call) {
    const float *x = call->inputs[0]->data, *upstream = call->grad_outputs[0]->data, *saved = call->saved;
    float *grad = call->grad_inputs[0]->data;
    for (int64_t i = 0; i < oj_tensor_count(call->inputs[0]); i++)
        grad[i] = (x[i] > 0 ? upstream[i] : 0) + (defect == READS_SAVED ? -*saved : 0);
    return OJ_OK;
}

static oj_status supports(const oj_call *call, oj_support *support) {
    (void)call;
    support->workspace_bytes = 40;
    support->saved_bytes = 4;
#ifdef COMPILES
    support->compiles = true;
#endif
    return OJ_OK;
}

const oj_backend *opjudge_backend(void) {
    static const char *const ops[] = {"relu", NULL};
    static const oj_backend backend = {.size = sizeof backend,
                                       .abi_version = OJ_ABI_VERSION,
                                       .name = "faulty",
                                       .ops = ops,
                                       .dtypes = OJ_BIT(OJ_F32),
                                       .flags = OJ_KEEPS_INPUTS |
                                                (DEFECT == IGNORES_STRIDES ? 0 : OJ_CONTIGUOUS_ONLY),
                                       .forward = forward,
                                       .backward = backward,
                                       .supports = supports};
    return &backend;
}
