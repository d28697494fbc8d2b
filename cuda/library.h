/* The backend table of an NVIDIA library. library.c makes it from `oj_library`, which each module defines. */
#ifndef OJ_CUDA_LIBRARY_H
#define OJ_CUDA_LIBRARY_H

#include "cuda/runtime.h"

typedef struct oj_cuda_library {
    const char *name;
    const oj_kernel *const *families;
    /* Makes the handle, once the GPU is open. The note gets the version, or what went wrong. */
    oj_status (*start)(oj_note *note);
    oj_status (*set_stream)(const oj_call *call);
    /* Optional. Runs before each support query and each call. */
    void (*begin)(bool is_query);
    /* Optional. Takes a defined operator whole. With a `plan` it answers the query, and else it runs. */
    oj_status (*defined)(const oj_call *call, oj_support *plan);
    const char *const *defined_variants;
    const char *const *defined_ops; /* the shipped ones that it takes, by name; null for any, by its steps */
} oj_cuda_library;

extern const oj_cuda_library oj_library;

#endif
