/* The backends `planted`, `planted_half` and `planted_narrow`. They borrow the staging of the cpu backend. */
#include "cpu/staging.h"
#include "planted/host/host.h"

#include <stdlib.h>

static const oj_kernel *const *const families = oj_planted_backend.families;

/* What becomes of a C++ exception that nobody catches. */
static void enforce_failed(const char *message) {
    fprintf(stderr, "terminate called after throwing an instance of 'EnforceNotMet'\n  what():  %s\n",
            message);
    abort();
}

static oj_status supports(const oj_call *call, oj_support *support) {
    oj_status status = oj_kernel_supports(oj_kernel_find(families, call->op), call, support);
    if (status == OJ_INVALID && oj_planted(call, "linear-aborts")) enforce_failed(call->message);
    return status;
}

static oj_status run(const oj_call *call) {
    return oj_kernel_run(oj_kernel_find(families, call->op), call, oj_cpu_staging_portable.copy,
                         oj_cpu_staging_portable.check_indices);
}

static const char *const *variants(const char *op) {
    const oj_kernel *kernel = oj_kernel_find(families, op);
    return kernel ? kernel->variants : NULL;
}

const oj_backend *opjudge_backend(void) {
    static oj_backend backend = {.size = sizeof backend,
                                 .abi_version = OJ_ABI_VERSION,

                                 .flags = OJ_VALIDATES,
                                 .forward = run,
                                 .backward = run,
                                 .supports = supports,
                                 .variants = variants,
                                 .fallback = "cpu",
                                 .revision = OJ_REVISION};
    backend.name = oj_planted_backend.name;
    backend.dtypes = oj_planted_backend.dtypes;
    return &backend;
}
