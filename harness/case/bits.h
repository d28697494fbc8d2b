/* One pass over a tensor's elements as bits, on the host or on the GPU. */
#ifndef OJ_HARNESS_CASE_BITS_H
#define OJ_HARNESS_CASE_BITS_H

#include "base/gpu.h"

typedef enum oj_bit_walk_kind {
    OJ_SCATTER,        /* from `dense`. On the GPU, elements at one address must be equal */
    OJ_GATHER,         /* into `dense` */
    OJ_PAINT,          /* repeats the pattern over the elements, in row-major order */
    OJ_FIND_CHANGED,   /* from those of `dense` */
    OJ_FIND_PAINTED,   /* of at least two bytes */
    OJ_FIND_UNPAINTED, /* of one byte, where both bytes of the pattern are equal */
} oj_bit_walk_kind;

typedef struct oj_bit_walk {
    oj_bit_walk_kind kind;
    bool on_gpu; /* then it runs between oj_gpu_enter and oj_gpu_leave */
    const oj_desc *desc;
    void *strided;
    const int64_t *strides; /* null: row-major */
    void *dense;
    uint16_t pattern;
} oj_bit_walk;

typedef struct oj_found {
    int64_t count, first; /* the first in row-major order, if there is any */
} oj_found;

oj_found oj_walk_bits(const oj_bit_walk *walk);
OJ_ENGINE_EXPORT oj_found oj_engine_walk_bits(const oj_bit_walk *walk);

/* Null strides are. */
bool oj_is_row_major(const oj_desc *desc, const int64_t *strides);

/* A row-major copy of memory with these strides. One of the GPU's stays there if there is room. */
bool oj_gathered(oj_array *copy, const oj_array *strided, const int64_t *strides, oj_arena *arena,
                 oj_error *error);

/* Of two arrays of one dtype and shape, wherever they lie. False also where the GPU has failed. */
bool oj_same_bits(const oj_array *a, const oj_array *b);

#endif
