/* Generates tensors, and copies, paints and compares them for the guards. */
#include "engine/launch.cuh"

extern "C" {
#include "harness/case/bits.h"
#include "harness/case/fill.h"
}

namespace {

constexpr int THREADS = 256;

struct alignas(16) wide {
    uint64_t low, high;
};

/* Without the axes of one element, and with neighbours that are evenly spaced as one. The fastest is first.
 */
struct spacing {
    int rank = 0;
    int64_t sizes[OJ_MAX_RANK + 1] = {1}, strides[OJ_MAX_RANK + 1] = {1};

    spacing() = default;

    spacing(const oj_desc &desc, const int64_t *given) {
        for (int axis = desc.rank - 1; given && axis >= 0; axis--) {
            if (desc.shape[axis] == 1) continue;
            if (sizes[rank] > 1 && given[axis] != sizes[rank] * strides[rank]) sizes[++rank] = 1;
            if (sizes[rank] == 1) strides[rank] = given[axis];
            sizes[rank] *= desc.shape[axis];
        }
    }

    bool is_dense() const { return rank == 0 && strides[0] == 1; }

    __device__ int64_t offset(int64_t k) const {
        int64_t at = 0;
        for (int axis = 0; axis < rank; k /= sizes[axis++]) at += k % sizes[axis] * strides[axis];
        return at + k * strides[rank];
    }
};

/* The first position is kept as its complement, so that zeros stand for nothing found. */
struct finds {
    unsigned long long count, not_first;
};

template <class Unit> __device__ wide widened(Unit unit) {
    return {unit, 0};
}

__device__ wide widened(wide unit) {
    return unit;
}

/* A unit is one element, or 16 bytes of them. */
template <class Unit> struct walker {
    oj_bit_walk_kind kind;
    Unit *strided, *dense;
    spacing spaced;
    int64_t begin, end;
    int element_bytes;
    uint16_t pattern;
    finds *found;

    __device__ Unit paint(int64_t k) const {
        const uint64_t word = pattern * UINT64_C(0x0001000100010001) >> (sizeof(Unit) == 1 ? k % 2 * 8 : 0);
        const wide both = {word, word};
        Unit unit;
        memcpy(&unit, &both, sizeof unit);
        return unit;
    }

    __device__ void compare(finds *own, int64_t k, wide a, wide b) const {
        const wide differs = {a.low ^ b.low, a.high ^ b.high};
        if (kind != OJ_FIND_PAINTED && !(differs.low | differs.high)) return;
        const int bits = 8 * element_bytes, elements = (int)sizeof(Unit) / element_bytes;
        for (int e = 0; e < elements; e++) {
            const bool is_equal =
                (e * bits < 64 ? differs.low : differs.high) >> e * bits % 64 << (64 - bits) == 0;
            if (is_equal == (kind == OJ_FIND_PAINTED) && own->count++ == 0)
                own->not_first = ~(k * elements + e);
        }
    }

    __device__ void operator()() const {
        finds own = {};
        for (int64_t k = begin + (int64_t)blockIdx.x * THREADS + threadIdx.x; k < end;
             k += (int64_t)gridDim.x * THREADS) {
            Unit *there = strided + spaced.offset(k);
            if (kind == OJ_GATHER)
                dense[k] = *there;
            else if (kind == OJ_SCATTER || kind == OJ_PAINT)
                *there = kind == OJ_PAINT ? paint(k) : dense[k];
            else
                compare(&own, k, widened(*there), widened(kind == OJ_FIND_CHANGED ? dense[k] : paint(k)));
        }
        if (!own.count) return;
        atomicAdd(&found->count, own.count);
        atomicMax(&found->not_first, own.not_first);
    }
};

template <class Unit>
void walk_units(const oj_bit_walk *w, const spacing &spaced, int64_t begin, int64_t end, finds *found) {
    oj_launch<THREADS>(oj_blocks_for(oj_ceil_div(end - begin, THREADS)),
                       walker<Unit>{w->kind, (Unit *)w->strided, (Unit *)w->dense, spaced, begin, end,
                                    (int)oj_dtypes[w->desc->dtype].bytes, w->pattern, found});
}

} // namespace

oj_found oj_engine_walk_bits(const oj_bit_walk *walk) {
    const int64_t count = oj_count(walk->desc), bytes = oj_dtypes[walk->desc->dtype].bytes;
    const spacing spaced(*walk->desc, walk->strides);
    oj_scratch scratch;
    finds *found = walk->kind >= OJ_FIND_CHANGED ? scratch.zeros<finds>(1) : nullptr;
    const bool is_aligned = ((uintptr_t)walk->strided | (uintptr_t)walk->dense) % sizeof(wide) == 0;
    const int64_t units = spaced.is_dense() && is_aligned ? count * bytes / (int64_t)sizeof(wide) : 0;
    walk_units<wide>(walk, spaced, 0, units, found);
    (bytes == 1   ? walk_units<uint8_t>
     : bytes == 2 ? walk_units<uint16_t>
     : bytes == 4 ? walk_units<uint32_t>
                  : walk_units<uint64_t>)(walk, spaced, units * (int64_t)sizeof(wide) / bytes, count, found);
    finds all = {};
    if (found) oj_engine_download(&all, found, sizeof all);
    return {(int64_t)all.count, all.count ? (int64_t)~all.not_first : 0};
}

void oj_engine_fill(const oj_array *to, const oj_fill *given, uint64_t key, int64_t first, int64_t end) {
    oj_scratch scratch;
    oj_fill fill = *given;
    if (fill.kind == OJ_FILL_CHOICE) {
        fill.choices = scratch.room<double>(fill.choice_count);
        oj_engine_upload((void *)fill.choices, given->choices, fill.choice_count * sizeof(double));
    }
    void *data = to->data;
    const oj_dtype dtype = to->desc.dtype;
    oj_each(end - first, [=] __device__(int64_t k) {
        const double value = oj_fill_value(&fill, key, first + k);
        if (dtype == OJ_F32 && isnan(value)) /* a GPU's conversion makes a NaN of its own */
            ((uint32_t *)data)[first + k] = (uint32_t)(oj_double_bits(value) >> 32) & 0xffc00000;
        else
            oj_store(data, dtype, first + k, value);
    });
}
