/* The loops of kernels/place.c. A thread takes a few items of a row, which share the index arithmetic. Sums
 * are taken with atomics, in f32 for the half types, and of several writes to one place the last to arrive
 * stays. */
#include "cuda/common.cuh"

extern "C" {
#include "kernels/meeting.h"
}

namespace {

constexpr int ITEMS = 4;

/* A visit in units of 2^unit_bits neighbouring elements. */
struct tour {
    oj_visit visit;
    int unit_bits;
    int64_t units;      /* in a row */
    oj_divider threads; /* for a row */
    oj_divider inner;   /* the rows along the innermost axis */
    oj_bad_index *report;

    tour(const oj_visit &v, int bits)
        : visit(v), unit_bits(bits), units(v.walk.run.size >> bits),
          threads(oj_max(oj_ceil_div(units, ITEMS), oj_min(units, 8))), inner(v.walk.axes[0].size),
          report(oj_cuda_bad_index) {}

    oj_grid grid() const { return oj_grid_for(visit.walk.rows * threads.divisor); }

    /* With a short cut for one index and at most two axes, since a row may be a single item. */
    OJ_DEVICE oj_item locate(int64_t row) const {
        const oj_item_walk &walk = visit.walk;
        if (walk.rank > 2 || walk.indices != 1) return oj_locate_row(&walk, row);
        const oj_item_axis &first = walk.axes[0], &second = walk.axes[1];
        const oj_addressed_axis &axis = walk.addressed[0];
        int64_t position = inner.peel(row),
                index = axis.index[position * first.index[0] + row * second.index[0]];
        if (index < axis.lowest || index >= axis.size) return {-1, index};
        return {position * first.x + row * second.x + (index < 0 ? index + axis.size : index) * axis.stride,
                position * first.item + row * second.item};
    }

    /* Calls `write` with each of the thread's offsets in `to`, and what `read` gave for that in `from`. */
    template <class Read, class Write> OJ_DEVICE void each_item(Read read, Write write) const {
        const oj_item_walk &walk = visit.walk;
        OJ_GRID_LOOP(i, walk.rows * threads.divisor) {
            int64_t row = i, column = threads.peel(row);
            oj_item at = locate(row);
            if (at.x < 0) {
                const oj_addressed_axis &axis = walk.addressed[-1 - at.x];
                *report = {at.item, axis.lowest, axis.size, 1};
                continue;
            }
            int64_t x = (at.x >> unit_bits) + column * walk.run.x,
                    item = (at.item >> unit_bits) + column * walk.run.item;
            int64_t to = visit.to_items ? item : x, from = visit.to_items ? x : item;
            if (units == threads.divisor) {
                write(to, read(from));
                continue;
            }
            int64_t to_step = threads.divisor * (visit.to_items ? walk.run.item : walk.run.x);
            int64_t from_step = threads.divisor * (visit.to_items ? walk.run.x : walk.run.item);
            decltype(read(0)) values[ITEMS] = {};
            OJ_UNROLLED (k, ITEMS)
                if (column + k * threads.divisor < units) values[k] = read(from + k * from_step);
            OJ_UNROLLED (k, ITEMS)
                if (column + k * threads.divisor < units) write(to + k * to_step, values[k]);
        }
    }
};

template <class Unit> __global__ void copy_items(const __grid_constant__ tour t) {
    t.each_item(
        [&](int64_t i) {
            const Unit value = t.visit.from ? ((const Unit *)t.visit.from)[i] : Unit{};
            if (t.visit.cleared) ((Unit *)t.visit.cleared)[i] = Unit{};
            return value;
        },
        [&](int64_t i, Unit value) { ((Unit *)t.visit.to)[i] = value; });
}

/* An item of its own needs no sum, and so stays a T. */
template <class T> __global__ void add_items(const __grid_constant__ tour t, oj_compute<T> alpha) {
    t.each_item([&](int64_t i) { return ((const T *)t.visit.from)[i]; },
                [&](int64_t i, T value) {
                    if (t.visit.to_items && !t.visit.clashes)
                        ((T *)t.visit.to)[i] = oj_narrow<T>(alpha * oj_to_compute(value));
                    else
                        atomicAdd((oj_compute<T> *)t.visit.to + i, alpha * oj_to_compute(value));
                });
}

__global__ void list_items(const __grid_constant__ tour t) {
    t.each_item([](int64_t item) { return item; },
                [&](int64_t place, int64_t item) {
                    ((oj_word *)t.visit.from)[item] =
                        atomicExch((oj_word *)t.visit.to + place, (oj_word)item + 1);
                });
}

__global__ void meet_places(const __grid_constant__ oj_meetings m) {
    OJ_GRID_LOOP(place, m.places) oj_meet(&m, place);
}

/* Whether every row is made of aligned packs of 16 bytes. */
bool has_whole_packs(const oj_visit *v, int64_t lanes) {
    const oj_item_walk &w = v->walk;
    int64_t steps = w.run.size;
    for (int axis = 0; axis < w.rank; axis++) steps |= w.axes[axis].x | w.axes[axis].item;
    for (int k = 0; k < w.indices; k++) steps |= w.addressed[k].stride;
    return w.run.x == 1 && w.run.item == 1 && steps % lanes == 0 &&
           ((uintptr_t)v->to | (uintptr_t)v->from | (uintptr_t)v->cleared) % 16 == 0;
}

/* T is the type of `from`. A clearing is a copy from nothing. */
template <class T> oj_status visit(const oj_args *args, const oj_visit *v) {
    using C = oj_compute<T>;
    using bits =
        std::conditional_t<sizeof(T) == 2, uint16_t, std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>;
    bool in_packs =
        (v->action == OJ_COPY_ITEM || v->action == OJ_CLEAR_ITEM) && has_whole_packs(v, oj_lanes<T>);
    tour t(*v, in_packs ? __builtin_ctz(oj_lanes<T>) : 0);
    if (v->action == OJ_ADD_ITEM)
        return oj_launch(args->call, add_items<T>, t.grid(), t,
                         args->dtype == OJ_I64 ? (C)(int64_t)v->alpha : (C)v->alpha);
    return oj_launch(args->call,
                     v->action == OJ_LIST_ITEM ? list_items
                     : in_packs                ? copy_items<oj_pack<uint32_t, 4>>
                                               : copy_items<bits>,
                     t.grid(), t);
}

oj_status meet(const oj_args *args, const oj_meetings *m) {
    return oj_launch(args->call, meet_places, oj_grid_for(m->places), *m);
}

/* Without items, no visit reads the indices. */
template <class T> oj_status place(const oj_args *args) {
    const oj_placer placer = {oj_cuda_zero, visit<T>, meet};
    const oj_placing placing = oj_placing_of(args->p);
    if (oj_count(&placing.items) == 0) OJ_TRY(oj_cuda_check_indices(args));
    return oj_place(args, &placer);
}

template <class T> oj_status place_with(oj_args args, oj_dtype whole_tensors) {
    args.dtype = whole_tensors;
    return place<T>(&args);
}

template <class T> oj_status read_backward(const oj_args *args) {
    return place_with<T>(*args, oj_compute_dtype(args->p->dtype));
}

/* The sums start as x, which the copy widens. */
template <class T> oj_status add_forward(const oj_args *args) {
    oj_args widening = *args;
    widening.copy = [](const oj_call *call, const DLTensor *sums, const DLTensor *x) {
        DLTensor stored = *x;
        stored.dtype = call->inputs[OJ_PLACE_X]->dtype;
        return oj_cuda_copy(call, sums, &stored);
    };
    return place<T>(&widening);
}

template <class T> oj_status add_backward(const oj_args *args) {
    return place_with<T>(*args, args->p->dtype);
}

oj_status plan(const oj_args *args, oj_support *support) {
    support->uses_atomics = args->call->phase == OJ_BACKWARD || oj_placing_of(args->p).source >= 0;
    return oj_place_plan(args, support);
}

constexpr oj_kernel row(const char *op, oj_phase_fn forward, oj_phase_fn backward,
                        oj_staging staging = OJ_WIDENED, unsigned wide_outputs = 0, unsigned wide_grads = 0) {
    return oj_with_integers({op, forward, backward, plan, staging, wide_outputs, wide_grads}, place<oj_word>);
}

} // namespace

extern "C" const oj_kernel oj_cuda_place[] = {
    row("index_select", OJ_STORED_TYPES(place), OJ_STORED_TYPES(read_backward), OJ_AS_STORED, 0,
        OJ_BIT(OJ_PLACE_X)),
    row("index", OJ_STORED_TYPES(place), OJ_STORED_TYPES(read_backward), OJ_AS_STORED, 0, OJ_BIT(OJ_PLACE_X)),
    row("index_add", OJ_STORED_TYPES(add_forward), OJ_STORED_TYPES(add_backward), OJ_AS_STORED, OJ_BIT(0)),
    row("scatter", OJ_STORED_TYPES(place), OJ_STORED_TYPES(place), OJ_AS_STORED),
    row("index_put", OJ_WIDENED_TYPES(place), OJ_WIDENED_TYPES(place)),
    row("scatter_reduce", OJ_WIDENED_TYPES(place), OJ_WIDENED_TYPES(place)),
    {},
};
