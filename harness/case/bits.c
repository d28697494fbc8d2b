#include "harness/case/bits.h"

#include "base/parallel.h"
#include "harness/case/layout.h"

#include <stdatomic.h>

enum { BLOCK_BYTES = 1 << 16 };

/* A walk over contiguous memory, which is spread over threads where there is much of it. */
typedef struct sweep {
    const oj_bit_walk *walk;
    char *memory;
    size_t bytes, element;
    atomic_llong count;
} sweep;

#define COUNT_EQUAL(type) \
    for (size_t i = 0; i < bytes / sizeof(type); i++) count += ((const type *)memory)[i] == (type)word

static int64_t count_painted(const void *memory, size_t bytes, size_t element, uint16_t pattern) {
    uint64_t word = pattern * UINT64_C(0x0001000100010001);
    uint32_t count = 0;
    if (element == 2) COUNT_EQUAL(uint16_t);
    if (element == 4) COUNT_EQUAL(uint32_t);
    if (element == 8) COUNT_EQUAL(uint64_t);
    return count;
}

static int64_t count_unpainted(const char *memory, size_t bytes, char paint) {
    if (*memory == paint && memcmp(memory, memory + 1, bytes - 1) == 0) return 0;
    int64_t count = 0;
    for (size_t at = 0; at < bytes; at++) count += memory[at] != paint;
    return count;
}

static int64_t count_changed(const char *memory, const char *other, size_t bytes, size_t element) {
    if (memcmp(memory, other, bytes) == 0) return 0;
    int64_t count = 0;
    for (size_t at = 0; at < bytes; at += element) count += memcmp(memory + at, other + at, element) != 0;
    return count;
}

static void paint(char *to, uint16_t pattern, size_t bytes) {
    size_t done = bytes < sizeof pattern ? bytes : sizeof pattern;
    if ((uint8_t)pattern == pattern >> 8) {
        memset(to, (uint8_t)pattern, bytes);
        return;
    }
    memcpy(to, &pattern, done);
    for (; done < bytes; done *= 2) memcpy(to + done, to, done < bytes - done ? done : bytes - done);
}

static int64_t sweep_part(const sweep *s, size_t at, size_t bytes) {
    char *memory = s->memory + at, *dense = s->walk->dense;
    switch (s->walk->kind) {
    case OJ_SCATTER: memcpy(memory, dense + at, bytes); return 0;
    case OJ_GATHER: memcpy(dense + at, memory, bytes); return 0;
    case OJ_PAINT: paint(memory, s->walk->pattern, bytes); return 0;
    case OJ_FIND_CHANGED: return count_changed(memory, dense + at, bytes, s->element);
    case OJ_FIND_PAINTED: return count_painted(memory, bytes, s->element, s->walk->pattern);
    default: return count_unpainted(memory, bytes, (char)s->walk->pattern);
    }
}

static void sweep_blocks(void *context, int thread, int64_t begin, int64_t end) {
    (void)thread;
    sweep *s = context;
    for (size_t at = (size_t)begin * BLOCK_BYTES; at < (size_t)end * BLOCK_BYTES; at += BLOCK_BYTES) {
        int64_t count = sweep_part(s, at, s->bytes - at < BLOCK_BYTES ? s->bytes - at : BLOCK_BYTES);
        if (count) s->count += count;
    }
}

static oj_found sweep_over(const oj_bit_walk *walk, void *memory) {
    sweep s = {walk, memory, oj_bytes(walk->desc), oj_dtypes[walk->desc->dtype].bytes};
    if (s.bytes <= BLOCK_BYTES)
        sweep_blocks(&s, 0, 0, 1);
    else
        oj_parallel_for(oj_ceil_div((int64_t)s.bytes, BLOCK_BYTES), (double)s.bytes / 8, sweep_blocks, &s);
    size_t at = 0;
    while (s.count && !sweep_part(&s, at, s.element)) at += s.element;
    return (oj_found){s.count, (int64_t)(at / s.element)};
}

bool oj_is_row_major(const oj_desc *desc, const int64_t *strides) {
    return !strides ||
           oj_tensor_is_contiguous(&(DLTensor){
               .ndim = desc->rank, .shape = (int64_t *)desc->shape, .strides = (int64_t *)strides});
}

oj_found oj_walk_bits(const oj_bit_walk *walk) {
    oj_found found = {0};
    if (oj_count(walk->desc) == 0) return found;
    if (walk->on_gpu) return OJ_ENGINE(oj_engine_walk_bits)(walk);
    if (oj_is_row_major(walk->desc, walk->strides)) return sweep_over(walk, walk->strided);
    oj_arena scratch = {0};
    bool only_copies = walk->kind == OJ_SCATTER || walk->kind == OJ_GATHER;
    bool writes = walk->kind == OJ_SCATTER || walk->kind == OJ_PAINT;
    oj_array dense = only_copies ? (oj_array){*walk->desc, walk->dense} : oj_array_new(&scratch, walk->desc);
    if (!writes) oj_gather(&dense, walk->strided, walk->strides);
    if (!only_copies) found = sweep_over(walk, dense.data);
    if (writes) oj_scatter(walk->strided, walk->strides, &dense);
    oj_arena_free(&scratch);
    return found;
}

static oj_array gathered_in_place(const oj_array *strided, const int64_t *strides, oj_arena *arena) {
    const oj_desc *desc = &strided->desc;
    oj_array copy = {*desc, oj_room_on(strided->on_gpu, arena, oj_bytes(desc)), strided->on_gpu};
    oj_walk_bits(&(oj_bit_walk){OJ_GATHER, copy.on_gpu, desc, strided->data, strides, copy.data});
    return copy;
}

/* All that lies between the lowest and the highest element. */
static bool download_span(oj_array *strided, const int64_t *strides, oj_arena *arena, oj_error *error) {
    const int64_t element = (int64_t)oj_dtypes[strided->desc.dtype].bytes;
    int64_t before = 0, after = strides ? 1 : oj_count(&strided->desc);
    for (int axis = 0; strides && axis < strided->desc.rank; axis++)
        *(strides[axis] < 0 ? &before : &after) += (strided->desc.shape[axis] - 1) * strides[axis];
    oj_array span = {oj_desc_make(strided->desc.dtype, 1, (int64_t[]){after - before}),
                     (char *)strided->data + before * element, true};
    if (!oj_array_move(&span, false, arena, error)) return false;
    *strided = (oj_array){strided->desc, (char *)span.data - before * element};
    return true;
}

bool oj_gathered(oj_array *copy, const oj_array *strided, const int64_t *strides, oj_arena *arena,
                 oj_error *error) {
    oj_array from = *strided;
    from.on_gpu &= oj_count(&from.desc) > 0;
    if (from.on_gpu && !oj_gpu_enter(from.data, error)) return false;
    *copy = gathered_in_place(&from, strides, arena);
    if (!from.on_gpu || oj_gpu_leave(error)) return true;
    oj_arena scratch = {0};
    bool ok = download_span(&from, strides, &scratch, error);
    if (ok) *copy = gathered_in_place(&from, strides, arena);
    oj_arena_free(&scratch);
    return ok;
}

bool oj_same_bits(const oj_array *a, const oj_array *b) {
    oj_error ignored;
    if (a->on_gpu && b->on_gpu && oj_gpu_enter(a->data, &ignored)) {
        oj_found changed =
            oj_walk_bits(&(oj_bit_walk){OJ_FIND_CHANGED, true, &a->desc, a->data, NULL, b->data});
        if (oj_gpu_leave(&ignored)) return !changed.count;
    }
    oj_arena scratch = {0};
    oj_array x = *a, y = *b;
    bool same = oj_array_move(&x, false, &scratch, &ignored) &&
                oj_array_move(&y, false, &scratch, &ignored) &&
                memcmp(x.data, y.data, oj_bytes(&x.desc)) == 0;
    oj_arena_free(&scratch);
    return same;
}
