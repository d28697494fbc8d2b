#include "harness/check/guards.h"

#include "base/parallel.h"
#include "harness/case/layout.h"

#include <stdatomic.h>

const oj_patterns oj_nan_patterns = {0x7ffa, 0xff, 0xa5}, oj_finite_patterns = {0x5a5a, 0x4b, 0xc3};

enum { CANARY_BYTES = 256, MARGIN_BYTES = 1 << 20, BLOCK_BYTES = 1 << 16 };

static size_t element_bytes(const oj_desc *desc) {
    return oj_dtypes[desc->dtype].bytes;
}

static size_t extent_bytes(const oj_desc *desc, const int64_t *strides) {
    return (size_t)oj_layout_extent(desc, strides) * element_bytes(desc);
}

oj_window oj_window_for(const oj_desc *desc, const int64_t *strides, int64_t offset, oj_placement placement) {
    size_t bytes = extent_bytes(desc, strides);
    if (placement == OJ_START_FLUSH) return (oj_window){true, true, bytes + CANARY_BYTES, 0};
    size_t lead = (size_t)(offset + (placement == OJ_SHIFTED)) * element_bytes(desc);
    size_t unit = placement == OJ_END_FLUSH ? 1 : placement == OJ_ALIGNED ? 256 : 16;
    size_t padded = (lead + bytes + unit - 1) / unit * unit;
    return (oj_window){true, false, CANARY_BYTES + padded, (int64_t)(CANARY_BYTES + lead)};
}

void oj_window_add_margins(oj_window *window) {
    window->bytes += (size_t)2 * MARGIN_BYTES;
    window->data_offset += MARGIN_BYTES;
}

size_t oj_window_alignment(const oj_window *window) {
    size_t from_fence = (window->at_start ? 0 : window->bytes) - (size_t)window->data_offset;
    return (from_fence | 256) & -(from_fence | 256);
}

/* Work on a whole tensor's bytes, which is spread over threads where there are gigabytes of them. */
typedef struct sweep {
    enum { COPY, FILL, COUNT_CHANGED, COUNT_POISONED } kind;
    char *memory;
    const char *other;
    size_t bytes, element;
    uint16_t poison;
    atomic_llong count;
} sweep;

#define COUNT_EQUAL(type) \
    for (size_t i = 0; i < bytes / sizeof(type); i++) count += ((const type *)memory)[i] == (type)word

static int64_t count_poisoned(const void *memory, size_t bytes, size_t element, uint16_t poison) {
    uint64_t word = poison * UINT64_C(0x0001000100010001);
    uint32_t count = 0;
    if (element == 2) COUNT_EQUAL(uint16_t);
    if (element == 4) COUNT_EQUAL(uint32_t);
    if (element == 8) COUNT_EQUAL(uint64_t);
    return count;
}

static int64_t count_changed(const char *memory, const char *other, size_t bytes, size_t element) {
    if (memcmp(memory, other, bytes) == 0) return 0;
    int64_t count = 0;
    for (size_t at = 0; at < bytes; at += element) count += memcmp(memory + at, other + at, element) != 0;
    return count;
}

static int64_t sweep_part(const sweep *s, size_t at, size_t bytes) {
    switch (s->kind) {
    case COPY: memcpy(s->memory + at, s->other + at, bytes); return 0;
    case FILL: oj_fill_pattern(s->memory + at, s->poison, bytes); return 0;
    case COUNT_CHANGED: return count_changed(s->memory + at, s->other + at, bytes, s->element);
    default: return count_poisoned(s->memory + at, bytes, s->element, s->poison);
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

static int64_t run_sweep(sweep *s) {
    oj_parallel_for(oj_ceil_div((int64_t)s->bytes, BLOCK_BYTES), (double)s->bytes / 8, sweep_blocks, s);
    return s->count;
}

static oj_breach find_elements(sweep *s, oj_fault fault) {
    int64_t count = run_sweep(s);
    size_t at = 0;
    while (count && !sweep_part(s, at, s->element)) at += s->element;
    return (oj_breach){count ? fault : OJ_NO_FAULT, count, (int64_t)(at / s->element)};
}

static bool is_row_major(const oj_guarded *t) {
    return oj_tensor_is_contiguous(&(DLTensor){
        .ndim = t->desc->rank, .shape = (int64_t *)t->desc->shape, .strides = (int64_t *)t->strides});
}

/* With overlapping elements, an extent of the tensor's own size may still have gaps. */
static bool may_have_gaps(const oj_guarded *t) {
    return extent_bytes(t->desc, t->strides) != oj_bytes(t->desc) ||
           oj_layout_may_overlap(t->desc, t->strides);
}

static uint8_t canary_of(const oj_guarded *t, const oj_patterns *patterns) {
    return t->values ? patterns->input_canary : patterns->output_canary;
}

static void scatter_pattern(const oj_guarded *t, uint16_t pattern) {
    oj_arena scratch = {0};
    oj_array filled = oj_array_new(&scratch, t->desc);
    oj_fill_pattern(filled.data, pattern, oj_bytes(t->desc));
    oj_scatter(t->start + t->window.data_offset, t->strides, &filled);
    oj_arena_free(&scratch);
}

void oj_guard_arm(const oj_guarded *t, const oj_patterns *patterns) {
    size_t lead = (size_t)t->window.data_offset, bytes = oj_bytes(t->desc);
    size_t end = may_have_gaps(t) ? lead : lead + bytes;
    memset(t->start, canary_of(t, patterns), lead);
    memset(t->start + end, canary_of(t, patterns), t->window.bytes - end);
    if (is_row_major(t))
        run_sweep(
            &(sweep){t->values ? COPY : FILL, t->start + lead, t->values, bytes, .poison = patterns->poison});
    else if (t->values)
        oj_scatter(t->start + lead, t->strides, &(oj_array){*t->desc, (void *)t->values});
    else
        scatter_pattern(t, patterns->poison);
}

static void find_dead_canaries(const oj_guarded *t, size_t from, size_t to, uint8_t canary,
                               oj_breach *breach) {
    const uint8_t *bytes = (const uint8_t *)t->start;
    if (from == to || (bytes[from] == canary && memcmp(bytes + from, bytes + from + 1, to - from - 1) == 0))
        return;
    for (size_t at = from; at < to; at++)
        if (bytes[at] != canary && breach->count++ == 0) breach->first = (int64_t)at - t->window.data_offset;
    breach->fault = OJ_FAULT_OUT_OF_BOUNDS;
}

/* Overwrites the elements, so that canaries between them need no walk of their own. */
static oj_breach inspect_canaries(const oj_guarded *t, uint8_t canary) {
    oj_breach breach = {0};
    size_t lead = (size_t)t->window.data_offset, end = lead + oj_bytes(t->desc);
    if (may_have_gaps(t)) {
        scatter_pattern(t, (uint16_t)(canary * 0x101));
        end = lead;
    }
    find_dead_canaries(t, 0, lead, canary, &breach);
    find_dead_canaries(t, end, t->window.bytes, canary, &breach);
    return breach;
}

oj_breach oj_guard_inspect(const oj_guarded *t, const oj_patterns *patterns) {
    oj_arena scratch = {0};
    oj_array *got = t->got;
    char *data = t->start + t->window.data_offset;
    sweep look = {t->values ? COUNT_CHANGED : COUNT_POISONED,
                  data,
                  t->values,
                  oj_bytes(t->desc),
                  element_bytes(t->desc),
                  patterns->poison};
    if (!is_row_major(t)) {
        oj_array gathered = got ? *got : oj_array_new(&scratch, t->desc);
        oj_gather(&gathered, data, t->strides);
        look.memory = gathered.data;
    } else if (got) {
        run_sweep(&(sweep){COPY, got->data, data, look.bytes});
    }
    /* Any other poison is a value that the right answer may have. */
    bool tells = oj_is_floating(t->desc->dtype) && patterns->poison == oj_nan_patterns.poison;
    oj_breach inside = {0};
    if (t->values ? !got : tells)
        inside = find_elements(&look, t->values ? OJ_FAULT_INPUT_MODIFIED : OJ_FAULT_UNWRITTEN);
    oj_breach outside = inspect_canaries(t, canary_of(t, patterns));
    oj_arena_free(&scratch);
    return outside.fault ? outside : inside;
}
