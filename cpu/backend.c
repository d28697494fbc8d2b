/* The `cpu` backend: picks the instance of a family's template for the call's variant and compute type. */
#include "base/blas.h"
#include "cpu/config.h"
#include "cpu/staging.h"

typedef struct instruction_set {
    const char *name;
    const oj_cpu_staging *staging;
    const oj_kernel *const *f32, *const *f64;
} instruction_set;

#define DECLARE(family, isa) \
    extern const oj_kernel oj_cpu_##family##_f32_##isa[], oj_cpu_##family##_f64_##isa[];
#define TABLE(family, type, isa) oj_cpu_##family##_##type##_##isa,
#define TABLES(type, isa) ((const oj_kernel *const[]){OJ_CPU_FAMILIES(TABLE, type, isa) NULL})
#define DECLARE_ALL(isa) OJ_CPU_FAMILIES(DECLARE, isa)
#define ROW(isa) {#isa, &oj_cpu_staging_##isa, TABLES(f32, isa), TABLES(f64, isa)},
#define NAME(isa) #isa,

/* The best first. A processor that has one has all that follow. */
#if OJ_HAS_X86_SETS
#define INSTRUCTION_SETS(X) X(avx512) X(avx2) X(portable)
#else
#define INSTRUCTION_SETS(X) X(portable)
#endif

INSTRUCTION_SETS(DECLARE_ALL)
static const instruction_set sets[] = {INSTRUCTION_SETS(ROW)};
static const char *const names[] = {INSTRUCTION_SETS(NAME) NULL};

static int best_set(void) {
#if OJ_HAS_X86_SETS
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 2;
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512dq") ||
        !__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512vl"))
        return 1;
#endif
    return 0;
}

static const char *const *variants(const char *op) {
    (void)op;
    return names + best_set();
}

static const instruction_set *set_of(const oj_call *call) {
    int best = best_set();
    for (int i = best; i < OJ_LENGTH(sets); i++)
        if (strcmp(call->variant, sets[i].name) == 0) return &sets[i];
    return &sets[best];
}

static const oj_kernel *kernel_of(const oj_call *call) {
    /* Integers take the f64 instance too, whose words are as wide as theirs. */
    bool wide = oj_tensor_dtype(call->outputs[0]) == OJ_F64 || !oj_has_floating_tensor(call);
    for (int i = 0; i < call->input_count; i++)
        wide |= call->inputs[i] && oj_tensor_dtype(call->inputs[i]) == OJ_F64;
    return oj_kernel_find(wide ? set_of(call)->f64 : set_of(call)->f32, call->op);
}

static oj_status supports(const oj_call *call, oj_support *support) {
    return oj_kernel_supports(kernel_of(call), call, support);
}

static oj_status run(const oj_call *call) {
    const oj_cpu_staging *staging = set_of(call)->staging;
    return oj_kernel_run(kernel_of(call), call, staging->copy, staging->check_indices);
}

#ifdef __clang__
#define COMPILER "clang=" __clang_version__
#else
#define COMPILER "gcc=" __VERSION__
#endif

static oj_status start(oj_note *note) {
    oj_error error;
    if (!oj_blas_open(&error)) {
        snprintf(note->text, note->capacity, "%s", error.text);
        return OJ_ERROR;
    }
    char version[32] = "unknown";
    sscanf(oj_blas.config(), "OpenBLAS %31s", version);
    snprintf(note->text, note->capacity, "openblas=%s\nopenblas_core=%s\n%s\n", version, oj_blas.core_name(),
             COMPILER);
    return OJ_OK;
}

const oj_backend *opjudge_backend(void) {
    static const oj_backend backend = {.size = sizeof(oj_backend),
                                       .abi_version = OJ_ABI_VERSION,
                                       .name = "cpu",
                                       .dtypes = OJ_ALL_DTYPES,
                                       .flags = OJ_VALIDATES | OJ_STEP_BY_STEP,
                                       .forward = run,
                                       .backward = run,
                                       .supports = supports,
                                       .start = start,
                                       .variants = variants,
                                       .revision = OJ_REVISION};
    return &backend;
}
