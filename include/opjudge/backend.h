/* A backend is a shared module that exports `opjudge_backend`. It links nothing of opjudge's.
 * Members left zero take the default that their comment names. */
#ifndef OPJUDGE_BACKEND_H
#define OPJUDGE_BACKEND_H

#include <opjudge/call.h>
#include <opjudge/device.h>

#ifdef __cplusplus
extern "C" {
#endif

#define OJ_ABI_VERSION 1
#define OJ_REVISION 2 /* of the operators: see oj_backend.revision */
#define OJ_EXPORT __attribute__((visibility("default")))

/* How a backend's arithmetic departs from the default, in which f16, bf16 and f32 compute in f32
 * and round once at the end. Each declaration widens the bound by just what it can cost. */
enum oj_arithmetic {
    OJ_TF32 = 1,                   /* the inputs of products are rounded to TF32 */
    OJ_TRUNCATES = 2,              /* the accumulator rounds toward zero */
    OJ_HALF_ACCUMULATOR = 4,       /* sums are kept in the storage type */
    OJ_TRANSFORM = 8,              /* Winograd or FFT */
    OJ_ROUNDS_STAGES = 16,         /* intermediate tensors are rounded to the storage type */
    OJ_ABSOLUTE_ACTIVATIONS = 32,  /* sigmoid and tanh have an absolute error */
    OJ_APPROXIMATE_FUNCTIONS = 64, /* tanh, log, pow, sin and cos are the hardware's approximations */
    OJ_FP8_ACCUMULATOR = 128,      /* a product's sums keep 14 bits, as fp8 tensor cores do */
    OJ_FP8_ACCUMULATOR_128 = 256,  /* the same, but they move into f32 at least every 128 terms */
    OJ_HALF_PARTIAL_SUMS = 512,    /* a sum is split, and only its parts are added in the storage type */
};

/* What `supports` may tell about a call that it accepts. It starts as zeros, with the table's
 * `arithmetic`. */
typedef struct oj_support {
    size_t size;
    uint32_t arithmetic;      /* enum oj_arithmetic */
    uint32_t omitted_outputs; /* forward: OJ_BIT of each result after the first that is not computed */
    size_t workspace_bytes;
    size_t saved_bytes; /* forward: the size of oj_call.saved in both phases */
    bool uses_atomics;  /* the bits may differ from run to run */
    bool compiles;      /* each new layout or set of gradients takes long, so those probes are thinned */
} oj_support;

enum oj_backend_flags {
    OJ_CONTIGUOUS_ONLY = 1, /* calls with any other layout are declined */
    OJ_VALIDATES = 2,       /* invalid calls are refused, so cases that expect a rejection apply */
    OJ_KEEPS_INPUTS = 4,    /* backward gets every input, whatever the definition keeps */
    OJ_OWN_MEMORY = 8,      /* kernels run on memory that the backend allocates, outside the fences */
    OJ_STEP_BY_STEP = 16,   /* a defined operator arrives as one call for each of its primitive steps */
    OJ_DECLINES_LATE = 32,  /* in a probe, OJ_DECLINED from a phase skips that run, and is no fault */
    OJ_WHOLE_GRAPH = 64,    /* any defined operator arrives as one call that lists its primitive steps */
};

typedef struct oj_backend {
    size_t size;          /* sizeof(oj_backend) */
    uint32_t abi_version; /* OJ_ABI_VERSION */
    const char *name;
    const char *const *ops; /* ends with null; default: all, as far as `supports` agrees */
    uint32_t dtypes;        /* OJ_BIT of each dtype taken; default: all up to OJ_BOOL */
    uint32_t flags;         /* enum oj_backend_flags */
    uint32_t arithmetic;    /* enum oj_arithmetic, for every call */
    DLDeviceType device;    /* where the tensors lie; default: kDLCPU */

    oj_status (*forward)(const oj_call *call);
    oj_status (*backward)(const oj_call *call); /* default: only forward is judged */

    /* Asked for each phase before it runs: OJ_OK, or oj_refuse with OJ_DECLINED or OJ_INVALID. */
    oj_status (*supports)(const oj_call *call, oj_support *support);
    /* Runs once, after the device is open. The note gets "library=version" lines, or the reason. */
    oj_status (*start)(oj_note *note);
    /* The names of an operator's variants, the default one first, ending with null; or null. */
    const char *const *(*variants)(const char *op);
    /* Run before a phase, and after the device has finished it. A benchmark times neither, and may
     * run the phase many times in between. `finish` can report an error that is known only then. */
    oj_status (*prepare)(const oj_call *call);
    oj_status (*finish)(const oj_call *call);

    const char *fallback;   /* the backend that runs the steps of a program which this one declines */
    const oj_device *hooks; /* default: opjudge's own for `device` */
    /* The revision of the operators that the backend was written for; default: 1. It is shown no attribute
     * that came later, and a call that needs anything later is declined for it. */
    uint32_t revision;
} oj_backend;

OJ_EXPORT const oj_backend *opjudge_backend(void);

#if defined(__CUDACC__) && !defined(__CUDA_ARCH__)
/* A launch error is kept by the copy of the CUDA runtime that made the launch, and nvcc links a
 * private copy by default. This export lets the worker ask the module's own. */
OJ_EXPORT __attribute__((weak)) const char *opjudge_launch_error(void) {
    cudaError_t error = cudaGetLastError();
    return error == cudaSuccess ? NULL : cudaGetErrorName(error);
}
#endif

#ifdef __cplusplus
}
#endif
#endif
