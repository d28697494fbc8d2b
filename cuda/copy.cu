/* The kernels behind staging. A copy goes by rows of four-element packs where both tensors have the
 * same fastest axis, and through a tile in shared memory where they differ, so that reads and writes
 * are both coalesced. Rows of narrow elements move as words where they can. */
#include "cuda/flat.cuh"

namespace {

constexpr int PACK = 4, TILE = 32, TILE_ROWS = 8;

struct copy_axis {
    int64_t size, to, from; /* `to` and `from` are strides */
};

/* The axes, the destination's fastest first. A kernel takes the first one or two in pieces. */
struct copy_plan {
    int rank;
    copy_axis axes[OJ_MAX_RANK];
    oj_divider pieces[OJ_MAX_RANK];
    int64_t piece_count;
};

/* Where a piece begins: along the first two axes, and in memory as far as the others go. */
struct copy_place {
    int64_t first, second, to, from;
};

OJ_DEVICE copy_place place_of(const copy_plan &plan, int64_t piece) {
    copy_place at = {};
    at.first = plan.pieces[0].peel(piece);
    at.second = plan.pieces[1].peel(piece);
#pragma unroll
    for (int axis = 2; axis < OJ_MAX_RANK; axis++) {
        if (axis >= plan.rank) break;
        int64_t position = plan.pieces[axis].peel(piece);
        at.to += position * plan.axes[axis].to;
        at.from += position * plan.axes[axis].from;
    }
    return at;
}

template <class To, class From> __global__ void copy_rows(To *to, const From *from, copy_plan plan) {
    copy_axis row = plan.axes[0], column = plan.axes[1];
    OJ_GRID_LOOP(piece, plan.piece_count) {
        copy_place at = place_of(plan, piece);
        int64_t first = at.first * PACK, count = row.size - first;
        To *target = to + at.to + at.second * column.to + first * row.to;
        const From *source = from + at.from + at.second * column.from + first * row.from;
        oj_pack<oj_compute<From>, PACK> loaded;
        if (row.from == 1) {
            loaded = oj_load_some<PACK>(source, count);
        } else {
            int last = (int)min(count, (int64_t)PACK) - 1;
            OJ_UNROLLED (i, PACK) loaded.at[i] = oj_to_compute(source[min(i, last) * row.from]);
        }
        oj_pack<oj_compute<To>, PACK> values;
        OJ_UNROLLED (i, PACK) values.at[i] = loaded.at[i];
        if (row.to == 1) {
            oj_store_some<PACK>(target, count, values);
        } else {
            OJ_UNROLLED (i, PACK)
                if (i < count) target[i * row.to] = oj_narrow<To>(values.at[i]);
        }
    }
}

/* Where both tensors' rows are made of those. A thread has two under way. */
__global__ void copy_widest(oj_widest *to, const oj_widest *from, copy_plan plan) {
    int64_t piece = (int64_t)blockIdx.x * 2 * blockDim.x + threadIdx.x, last = plan.piece_count - 1,
            targets[2];
    oj_widest values[2];
    OJ_UNROLLED (k, 2) {
        copy_place at = place_of(plan, min(piece + k * blockDim.x, last));
        targets[k] = at.to + at.second * plan.axes[1].to + at.first;
        values[k] = from[at.from + at.second * plan.axes[1].from + at.first];
    }
    OJ_UNROLLED (k, 2)
        if (piece + k * blockDim.x <= last) to[targets[k]] = values[k];
}

/* Between f32 and a half type, both contiguous. */
template <class To, class From> __global__ void convert_flat(To *to, const From *from, oj_flat<> flat) {
    flat.reach<float>([&](auto at) { at.template store<To>(to, at.template load<From>(from)); });
}

template <class To, class From> __global__ void copy_tiles(To *to, const From *from, copy_plan plan) {
    __shared__ To tile[TILE][TILE + 1];
    copy_axis written = plan.axes[0], read = plan.axes[1];
    for (int64_t piece = blockIdx.x; piece < plan.piece_count; piece += gridDim.x) {
        copy_place at = place_of(plan, piece);
        for (unsigned k = threadIdx.y; k < TILE; k += TILE_ROWS) {
            int64_t i = at.first * TILE + k, j = at.second * TILE + threadIdx.x;
            if (i < written.size && j < read.size)
                tile[k][threadIdx.x] = oj_narrow<To>(oj_to_compute(from[at.from + i * written.from + j]));
        }
        __syncthreads();
        for (unsigned k = threadIdx.y; k < TILE; k += TILE_ROWS) {
            int64_t i = at.first * TILE + threadIdx.x, j = at.second * TILE + k;
            if (i < written.size && j < read.size)
                to[at.to + i * written.to + j * read.to] = tile[threadIdx.x][k];
        }
        __syncthreads();
    }
}

/* Orders the axes by the destination's strides, and merges those that both tensors store as one. */
copy_plan plan_copy(const DLTensor *to, const DLTensor *from) {
    copy_axis sorted[OJ_MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < to->ndim; axis++) {
        if (to->shape[axis] == 1) continue;
        int at = count++;
        for (; at > 0 && sorted[at - 1].to > to->strides[axis]; at--) sorted[at] = sorted[at - 1];
        sorted[at] = {to->shape[axis], to->strides[axis], from->strides[axis]};
    }
    copy_plan plan = {};
    for (int i = 0; i < count; i++) {
        copy_axis *last = i > 0 ? &plan.axes[plan.rank - 1] : nullptr;
        if (last && sorted[i].to == last->to * last->size && sorted[i].from == last->from * last->size)
            last->size *= sorted[i].size;
        else
            plan.axes[plan.rank++] = sorted[i];
    }
    while (plan.rank < 2) plan.axes[plan.rank++] = {1, 1, 1};
    return plan;
}

/* Makes the source's fastest axis the second, if tiles over the first two would be well filled. */
bool arrange_tiles(copy_plan &plan) {
    if (plan.axes[0].from <= 1 || plan.axes[0].size < TILE_ROWS) return false;
    for (int axis = 1; axis < plan.rank; axis++) {
        copy_axis read = plan.axes[axis];
        if (read.from != 1 || read.size < TILE_ROWS) continue;
        plan.axes[axis] = plan.axes[1];
        plan.axes[1] = read;
        return true;
    }
    return false;
}

bool is_one_run(const copy_plan &plan) {
    return plan.axes[1].size == 1 && plan.axes[0].to == 1 && plan.axes[0].from == 1;
}

/* Counts in units of `factor` elements, if all rows are made of such units. */
bool enlarge_unit(copy_plan &plan, int factor) {
    bool divides = plan.axes[0].to == 1 && plan.axes[0].from == 1 && plan.axes[0].size % factor == 0;
    for (int axis = 1; axis < plan.rank; axis++)
        divides &= plan.axes[axis].size == 1 ||
                   (plan.axes[axis].to % factor == 0 && plan.axes[axis].from % factor == 0);
    if (!divides) return false;
    plan.axes[0].size /= factor;
    for (int axis = 1; axis < plan.rank; axis++) plan.axes[axis].to /= factor, plan.axes[axis].from /= factor;
    return true;
}

/* With that many positions of the first and of the second axis in a piece. */
void cut_into_pieces(copy_plan &plan, int first, int second) {
    plan.piece_count = 1;
    for (int axis = 0; axis < plan.rank; axis++) {
        int64_t pieces = oj_ceil_div(plan.axes[axis].size, axis == 0 ? first : axis == 1 ? second : 1);
        plan.pieces[axis] = oj_divider(pieces);
        plan.piece_count *= pieces;
    }
}

template <class To, class From>
oj_status copy_by_plan(const oj_call *call, To *to, const From *from, copy_plan plan) {
    bool tiled = arrange_tiles(plan);
    cut_into_pieces(plan, tiled ? TILE : PACK, tiled ? TILE : 1);
    oj_grid tiles = {oj_blocks(plan.piece_count), dim3(TILE, TILE_ROWS)};
    return oj_launch(call, tiled ? copy_tiles<To, From> : copy_rows<To, From>,
                     tiled ? tiles : oj_grid_for(plan.piece_count), to, from, plan);
}

template <class To, class From>
oj_status copy(const oj_call *call, const DLTensor *target, const DLTensor *source) {
    copy_plan plan = plan_copy(target, source);
    auto to = (To *)target->data;
    auto from = (const From *)source->data;
    if constexpr (std::is_same_v<To, From>) {
        if (is_one_run(plan))
            return oj_cuda_status(call,
                                  cudaMemcpyAsync(to, from, plan.axes[0].size * sizeof(To),
                                                  cudaMemcpyDeviceToDevice, (cudaStream_t)call->stream),
                                  "cudaMemcpyAsync");
        if (((uintptr_t)to | (uintptr_t)from) % 16 == 0 && enlarge_unit(plan, oj_lanes<To>)) {
            cut_into_pieces(plan, 1, 1);
            return oj_launch(call, copy_widest, {(unsigned)oj_ceil_div(plan.piece_count, 2 * 256), 256},
                             (oj_widest *)to, (const oj_widest *)from, plan);
        }
        if (sizeof(To) < 4 && ((uintptr_t)to | (uintptr_t)from) % 4 == 0 &&
            enlarge_unit(plan, 4 / sizeof(To)))
            return copy_by_plan(call, (uint32_t *)to, (const uint32_t *)from, plan);
    } else if constexpr (oj_is_half_type<To> || oj_is_half_type<From>) {
        oj_flat<> flat(plan.axes[0].size, to, from);
        if (is_one_run(plan)) return oj_launch(call, convert_flat<To, From>, flat.grid(), to, from, flat);
    }
    return copy_by_plan(call, to, from, plan);
}

__global__ void check_indices(const int64_t *indices, int64_t count, oj_index_guard guard) {
    OJ_GRID_LOOP(i, count) guard.admits(indices[i]);
}

} // namespace

oj_status oj_cuda_copy(const oj_call *call, const DLTensor *to, const DLTensor *from) {
    oj_dtype target = oj_tensor_dtype(to), source = oj_tensor_dtype(from);
    if (target == source) {
        switch (to->dtype.bits * to->dtype.lanes) {
        case 8: return copy<uint8_t, uint8_t>(call, to, from);
        case 16: return copy<uint16_t, uint16_t>(call, to, from);
        case 32: return copy<uint32_t, uint32_t>(call, to, from);
        default: return copy<uint64_t, uint64_t>(call, to, from);
        }
    }
    if (target == OJ_F32 && source == OJ_F16) return copy<float, oj_f16>(call, to, from);
    if (target == OJ_F32 && source == OJ_BF16) return copy<float, oj_bf16>(call, to, from);
    if (target == OJ_F16 && source == OJ_F32) return copy<oj_f16, float>(call, to, from);
    if (target == OJ_BF16 && source == OJ_F32) return copy<oj_bf16, float>(call, to, from);
    if (target == OJ_I64 && source == OJ_I32) return copy<int64_t, int32_t>(call, to, from);
    if (target == OJ_I64 && source == OJ_I8) return copy<int64_t, int8_t>(call, to, from);
    if (target == OJ_I64 && oj_dtypes[source].bytes == 1) return copy<int64_t, uint8_t>(call, to, from);
    if (target == OJ_I32 && source == OJ_I64) return copy<int32_t, int64_t>(call, to, from);
    if (target == OJ_BOOL && source == OJ_I64) return copy<bool, int64_t>(call, to, from);
    if (oj_dtypes[target].bytes == 1 && source == OJ_I64) return copy<uint8_t, int64_t>(call, to, from);
    return oj_refuse(call, OJ_ERROR, "no copy from %s to %s", oj_dtype_names[source], oj_dtype_names[target]);
}

oj_status oj_cuda_check_unread_indices(const oj_args *args) {
    bool unread = args->call->phase == OJ_FORWARD && oj_count(&args->p->out[0]) == 0;
    return unread ? oj_cuda_check_indices(args) : OJ_OK;
}

oj_status oj_cuda_check_indices(const oj_args *args) {
    const oj_problem *p = args->p;
    for (int i = 0; i < args->call->input_count; i++) {
        if (!(p->op->inputs[i].flags & OJ_INDEX)) continue;
        int64_t count = oj_count(&p->in[i]);
        OJ_TRY(oj_launch(args->call, check_indices, oj_grid_for(count), (const int64_t *)args->in[i], count,
                         oj_index_guard(args, i)));
    }
    return OJ_OK;
}
