/* A pack goes through f32 if that or a half type is the target, and else through f64: either holds what
 * the target can, so only one step rounds. The half types round through f32, as they may. */
#include "cuda/codes.cuh"
#include "ops/cast.h"

namespace {

/* A thread that stores more than 32 bytes leaves each of its warp's requests mostly empty. */
template <class To> constexpr int pack_of = sizeof(To) == 8 ? 4 : 8;

template <class T, class R, int PACK>
OJ_DEVICE oj_pack<R, PACK> load_as(const void *from, int64_t i, int64_t count) {
    auto stored = oj_load_some<PACK>((const T *)from + i, count - i);
    oj_pack<R, PACK> values;
#pragma unroll
    for (int k = 0; k < PACK; k++) values.at[k] = (R)stored.at[k];
    return values;
}

template <class R, int PACK>
OJ_DEVICE oj_pack<R, PACK> load(const void *from, oj_dtype dtype, int64_t i, int64_t count) {
    switch (dtype) {
    case OJ_F32: return load_as<float, R, PACK>(from, i, count);
    case OJ_F64: return load_as<double, R, PACK>(from, i, count);
    case OJ_F16: return load_as<oj_f16, R, PACK>(from, i, count);
    case OJ_BF16: return load_as<oj_bf16, R, PACK>(from, i, count);
    case OJ_I32: return load_as<int32_t, R, PACK>(from, i, count);
    case OJ_I64: return load_as<int64_t, R, PACK>(from, i, count);
    default: return load_as<uint8_t, R, PACK>(from, i, count);
    }
}

template <class To, class R>
__global__ void convert(To *to, const void *from, oj_dtype source, int64_t count) {
    constexpr int PACK = pack_of<To>;
    OJ_GRID_LOOP(pack, (count + PACK - 1) / PACK) {
        oj_pack<R, PACK> values = load<R, PACK>(from, source, pack * PACK, count);
        oj_pack<oj_compute<To>, PACK> converted;
#pragma unroll
        for (int k = 0; k < PACK; k++) converted.at[k] = (oj_compute<To>)values.at[k];
        oj_store_some<PACK>(to + pack * PACK, count - pack * PACK, converted);
    }
}

template <class To, class R>
oj_status cast_as(const oj_call *call, void *to, const void *from, const oj_desc *source) {
    int64_t count = oj_count(source);
    return oj_launch(call, convert<To, R>, oj_grid_for(oj_ceil_div(count, pack_of<To>)), (To *)to, from,
                     source->dtype, count);
}

oj_status cast(const oj_call *call, void *to, oj_dtype target, const void *from, const oj_desc *source) {
    switch (target) {
    case OJ_F32: return cast_as<float, float>(call, to, from, source);
    case OJ_F64: return cast_as<double, double>(call, to, from, source);
    case OJ_F16: return cast_as<oj_f16, float>(call, to, from, source);
    case OJ_BF16: return cast_as<oj_bf16, float>(call, to, from, source);
    case OJ_I32: return cast_as<int32_t, double>(call, to, from, source);
    /* A double would lose the low bits of an i64. */
    case OJ_I64:
        return (source->dtype == OJ_I64 ? cast_as<int64_t, int64_t> : cast_as<int64_t, double>)(call, to,
                                                                                                from, source);
    case OJ_U8: return cast_as<uint8_t, double>(call, to, from, source);
    default: return cast_as<bool, double>(call, to, from, source);
    }
}

oj_status bitcast(const oj_args *args) {
    return oj_copy_whole(args, args->p->out, args->out[0], args->in[OJ_CAST_X]);
}

oj_status cast_forward(const oj_args *args) {
    if (oj_cast_is_coded(args->p)) return oj_cuda_convert(args, oj_coded_cast(args));
    return cast(args->call, args->out[0], args->p->out[0].dtype, args->in[OJ_CAST_X],
                &args->p->in[OJ_CAST_X]);
}

oj_status cast_backward(const oj_args *args) {
    return cast(args->call, args->grad[OJ_CAST_X], args->p->in[OJ_CAST_X].dtype, args->grad_y,
                &args->p->out[0]);
}

template <class T> __global__ void repeat(T *to, oj_compute<T> value, int64_t count) {
    constexpr int N = oj_lanes<T>;
    oj_pack<oj_compute<T>, N> values;
    for (auto &each : values.at) each = value;
    OJ_GRID_LOOP(pack, (count + N - 1) / N) oj_store_some<N>(to + pack * N, count - pack * N, values);
}

template <class T> oj_status fill_as(const oj_args *args) {
    int64_t count = oj_count(args->p->out);
    return oj_launch(args->call, repeat<T>, oj_grid_for(oj_ceil_div(count, 2 * oj_lanes<T>)),
                     (T *)args->out[0], (oj_compute<T>)oj_float(args->p, OJ_FILL_VALUE), count);
}

oj_status fill(const oj_args *args) {
    oj_dtype dtype = args->p->out[0].dtype;
    if (oj_is_floating(dtype)) return OJ_STORED_TYPES(fill_as)(args);
    return (dtype == OJ_I64   ? fill_as<int64_t>
            : dtype == OJ_I32 ? fill_as<int32_t>
            : dtype == OJ_I8  ? fill_as<int8_t>
                              : fill_as<uint8_t>)(args);
}

} // namespace

extern "C" const oj_kernel oj_cuda_cast[] = {
    {"cast", cast_forward, cast_backward, nullptr, OJ_AS_STORED},
    {"bitcast", bitcast, nullptr, nullptr, OJ_AS_STORED},
    {"fill", fill, nullptr, nullptr, OJ_AS_STORED},
    {},
};
