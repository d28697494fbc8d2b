/* What all walks along lines and groups share, whatever their terms. */
#include "engine/groups.cuh"

namespace {

/* Threads that fill a GPU. */
constexpr int64_t ENOUGH_PARTS = 1 << 18;

/* A part's length is a multiple of this, so that its rhythm is in step with the whole line's. */
constexpr int64_t LEAST_PART = 64;

/* One thread walks so far in the time that cutting takes, and so far in a fraction of a second. */
constexpr int64_t SHORT_LINE = 256, LONGEST_SERIAL_LINE = 1 << 18;

} // namespace

oj_walk oj_walk_of(const oj_ref *ref, int64_t lines, int64_t length) {
    const int64_t longest = ref->sink->means.engine->serial ? LONGEST_SERIAL_LINE : SHORT_LINE;
    if (length <= longest || lines >= ENOUGH_PARTS / 4) return {*ref->how, lines, length, 1, length};
    const int64_t part = oj_ceil_div(length, ENOUGH_PARTS / oj_max(lines, 1) * LEAST_PART) * LEAST_PART;
    return {*ref->how, lines, length, oj_ceil_div(length, part), part};
}

template void oj_scan_leads<oj_sum_fold>(oj_sum_fold::lead *, int64_t, int64_t);
template void oj_join_parts<oj_sum_fold>(oj_rounding, const oj_sum *, int64_t, int64_t, oj_sum *);

void oj_total_sums(const oj_rounding *given, const oj_sum *sums, int64_t count, const oj_planes &planes) {
    const oj_rounding how = *given;
    const oj_planes to = planes;
    oj_each<64>(count, [=] __device__(int64_t k) { oj_planes_set(&to, k, oj_sum_total(&how, &sums[k])); });
}

oj_some_axes::oj_some_axes(const oj_desc &desc, unsigned axes) {
    bool adjoins = false;
    int64_t span = 1;
    for (int axis = desc.rank - 1; axis >= 0; span *= desc.shape[axis--]) {
        if (desc.shape[axis] == 1) continue;
        const bool is_taken = axes & OJ_BIT(axis);
        if (is_taken) {
            if (!adjoins) stride[count++] = span;
            size[count - 1] = size[count - 1].by * desc.shape[axis];
            positions *= desc.shape[axis];
        }
        adjoins = is_taken;
    }
}

oj_groups oj_groups_of(oj_lines lines, bool along_middle) {
    const int64_t shape[] = {lines.outer, lines.length, lines.inner};
    return {oj_desc_make(OJ_F64, 3, shape), along_middle ? OJ_BIT(1) : ~OJ_BIT(1)};
}

bool oj_can_keep(const oj_groups &groups, const oj_balls &x, size_t bytes) {
    const double own = x.data ? (double)oj_bytes(&x.desc) : (double)oj_count(&x.desc) * sizeof(oj_ball);
    return oj_count(&x.desc) > 0 &&
           (double)groups.across.positions * bytes <= fmax((double)oj_gpu_now()->budget, own);
}
