#include "harness/check/guards.h"

#include "harness/case/bits.h"
#include "harness/case/layout.h"

const oj_patterns oj_nan_patterns = {0x7ffa, 0xff, 0xa5}, oj_finite_patterns = {0x5a5a, 0x4b, 0xc3};

enum { CANARY_BYTES = 256, MARGIN_BYTES = 1 << 20 };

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

/* With overlapping elements, an extent of the tensor's own size may still have gaps. */
static bool may_have_gaps(const oj_guarded *t) {
    if (oj_is_row_major(t->desc, t->strides)) return false;
    return extent_bytes(t->desc, t->strides) != oj_bytes(t->desc) ||
           oj_layout_may_overlap(t->desc, t->strides);
}

static uint16_t canary_of(const oj_guarded *t, const oj_patterns *patterns) {
    return (uint16_t)((t->values.data ? patterns->input_canary : patterns->output_canary) * 0x101);
}

static oj_found walk_elements(const oj_guarded *t, oj_bit_walk_kind kind, void *dense, uint16_t pattern) {
    return oj_walk_bits(&(oj_bit_walk){kind, t->on_gpu, t->desc, t->start + t->window.data_offset, t->strides,
                                       dense, pattern});
}

/* All of the window, or all but the elements if those have no gaps. `first` counts from the data. */
static oj_found walk_canaries(const oj_guarded *t, oj_bit_walk_kind kind, uint16_t canary) {
    const int64_t lead = t->window.data_offset,
                  end = lead + (may_have_gaps(t) ? 0 : (int64_t)oj_bytes(t->desc));
    oj_desc bytes = {true, OJ_U8, 1, {lead}};
    oj_bit_walk walk = {kind, t->on_gpu, &bytes, t->start, .pattern = canary};
    const oj_found before = oj_walk_bits(&walk);
    bytes.shape[0] = (int64_t)t->window.bytes - end;
    walk.strided = t->start + end;
    const oj_found after = oj_walk_bits(&walk);
    return (oj_found){before.count + after.count, (before.count ? before.first : end + after.first) - lead};
}

void oj_guard_arm(const oj_guarded *t, const oj_patterns *patterns) {
    walk_canaries(t, OJ_PAINT, canary_of(t, patterns));
    walk_elements(t, t->values.data ? OJ_SCATTER : OJ_PAINT, t->values.data, patterns->poison);
}

static oj_breach breach_of(oj_fault fault, oj_found found) {
    return (oj_breach){found.count ? fault : OJ_NO_FAULT, found.count, found.first};
}

static oj_breach inspect_elements(const oj_guarded *t, const oj_patterns *patterns) {
    if (t->room) walk_elements(t, OJ_GATHER, t->room, 0);
    if (t->values.data && !t->room)
        return breach_of(OJ_FAULT_INPUT_MODIFIED, walk_elements(t, OJ_FIND_CHANGED, t->values.data, 0));
    /* Any other poison is a value that the right answer may have. */
    if (t->values.data || !oj_is_floating(t->desc->dtype) || patterns->poison != oj_nan_patterns.poison)
        return (oj_breach){0};
    return breach_of(OJ_FAULT_UNWRITTEN, oj_walk_bits(&(oj_bit_walk){OJ_FIND_PAINTED, t->on_gpu, t->desc,
                                                                     t->room, .pattern = patterns->poison}));
}

/* It overwrites elements that have gaps, so that the canaries between them need no walk of their own. */
oj_breach oj_guard_inspect(const oj_guarded *t, const oj_patterns *patterns) {
    const oj_breach inside = inspect_elements(t, patterns);
    const uint16_t canary = canary_of(t, patterns);
    if (may_have_gaps(t)) walk_elements(t, OJ_PAINT, NULL, canary);
    const oj_breach outside = breach_of(OJ_FAULT_OUT_OF_BOUNDS, walk_canaries(t, OJ_FIND_UNPAINTED, canary));
    return outside.fault ? outside : inside;
}
