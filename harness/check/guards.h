/* One tensor in a worker's slot: where it lies, the canaries around it, and what a call did to them. */
#ifndef OJ_HARNESS_CHECK_GUARDS_H
#define OJ_HARNESS_CHECK_GUARDS_H

#include "harness/worker/protocol.h"
#include "reports/result.h"

typedef enum oj_placement {
    OJ_USUAL,       /* 16-byte aligned, as near to the fence behind it as that allows */
    OJ_END_FLUSH,   /* its last byte touches that fence */
    OJ_START_FLUSH, /* its first byte touches the fence before it */
    OJ_SHIFTED,     /* one element past the usual place */
    OJ_ALIGNED,     /* to 256 bytes, as an allocator would */
} oj_placement;

/* The two canaries differ, or a kernel that copies one element too many would go unnoticed. */
typedef struct oj_patterns {
    uint16_t poison;
    uint8_t input_canary, output_canary;
} oj_patterns;

/* The first has a poison and an input canary that are NaN in every floating dtype; the second none. */
extern const oj_patterns oj_nan_patterns, oj_finite_patterns;

/* With `on_gpu` all its memory is the GPU's, and the guards run between oj_gpu_enter and oj_gpu_leave. */
typedef struct oj_guarded {
    const oj_desc *desc;
    const int64_t *strides;
    oj_array values; /* of a tensor that the call reads */
    oj_window window;
    oj_array *got; /* for a tensor that the call writes: what is to hold its copy */
    bool on_gpu;
    char *start; /* of the window, in the supervisor's mapping */
    void *room;  /* for that copy */
} oj_guarded;

/* `offset` counts unused elements before the first. */
oj_window oj_window_for(const oj_desc *desc, const int64_t *strides, int64_t offset, oj_placement placement);

/* Moves the tensor far from both fences, and keeps its alignment. */
void oj_window_add_margins(oj_window *window);

/* The largest power of two, up to 256, that divides the address of the data. */
size_t oj_window_alignment(const oj_window *window);

/* Writes the canaries, and the values or the poison. */
void oj_guard_arm(const oj_guarded *tensor, const oj_patterns *patterns);

typedef struct oj_breach {
    oj_fault fault;
    int64_t count; /* bytes of canary, or else elements */
    int64_t first; /* a canary's distance from the data in bytes, or else an element's position */
} oj_breach;

/* Looks for damage after a call, and copies what it wrote. */
oj_breach oj_guard_inspect(const oj_guarded *tensor, const oj_patterns *patterns);

#endif
