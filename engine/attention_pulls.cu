/* The sums of reference/pulls.c. Each term has the distance from its own mean, so they are no product. */
#include "engine/attention.cuh"

extern "C" {
#include "reference/pulls.h"
}

namespace {

/* A warp takes so many queries, and each lane some columns of them all. */
constexpr int QUERIES = 4, WARPS = 4;

/* Where there are few queries, their keys are cut into parts, to come to this many warps. */
constexpr int64_t ENOUGH_WARPS = 4096, SHORTEST_PART = 128;

template <int COLUMNS> struct puller {
    oj_strip s;
    oj_run keys;
    oj_factor_view values;
    oj_planes sums;
    int64_t parts;

    __host__ __device__ int64_t query_tiles() const { return oj_ceil_div(s.queries.count, QUERIES); }
    __host__ __device__ int64_t column_tiles() const {
        return oj_ceil_div(values.size.lines, COLUMNS * OJ_WARP);
    }
    int64_t warps() const { return s.head_count * parts * column_tiles() * query_tiles(); }

    __device__ oj_ball errors_at(int64_t row, int64_t key) const {
        const oj_weighing &w = s.weighings[row];
        const oj_ball score = w.lowered(&s.how, oj_planes_at(&s.scores, s.place(row, key)));
        return oj_pull_of_score(&w.softmax, score, w.weight(&s.how, score.v).v);
    }

    __device__ void operator()(int64_t t) const {
        __shared__ __align__(16) oj_ball all_errors[WARPS][QUERIES][OJ_WARP];
        auto &errors = all_errors[threadIdx.x / OJ_WARP];
        const int lane = t % OJ_WARP;
        const int64_t width = values.size.lines, query = t / OJ_WARP % query_tiles() * QUERIES;
        const int64_t tile = t / OJ_WARP / query_tiles(), part = tile / column_tiles() % parts;
        const int64_t m = tile / column_tiles() / parts, row = m * s.queries.count + query;
        const int64_t column = tile % column_tiles() * COLUMNS * OJ_WARP + lane;
        const int64_t length = oj_ceil_div(keys.count, parts), end = oj_min((part + 1) * length, keys.count);
        const int queries = oj_min(s.queries.count - query, QUERIES);

        /* Beyond the ends a lane repeats the last query or column. `v` has the mean. */
        oj_ball pulls[QUERIES][COLUMNS];
        int offsets[COLUMNS];
#pragma unroll
        for (int c = 0; c < COLUMNS; c++) {
            offsets[c] = oj_min(c * OJ_WARP, width - 1 - column);
#pragma unroll
            for (int i = 0; i < QUERIES; i++)
                pulls[i][c] = oj_exact(s.y.v[(row + oj_min(i, queries - 1)) * width + column + offsets[c]]);
        }
        for (int64_t first = part * length; first < end; first += OJ_WARP) {
            const int count = oj_min(end - first, OJ_WARP);
            __syncwarp();
#pragma unroll 1
            for (int i = 0; i < QUERIES; i++)
                errors[i][lane] =
                    i < queries && lane < count ? errors_at(row + i, keys.first + first + lane) : oj_absent();
            __syncwarp();
            add(pulls, errors, values.index(m, column, first), offsets, count);
        }
#pragma unroll
        for (int i = 0; i < QUERIES; i++)
#pragma unroll
            for (int c = 0; c < COLUMNS; c++) {
                if (i >= queries || offsets[c] != c * OJ_WARP) continue;
                const int64_t k = (part * s.rows() + row + i) * width + column + offsets[c];
                sums.r[k] += pulls[i][c].r;
                sums.s2[k] += pulls[i][c].s2;
                sums.e[k] += pulls[i][c].e;
            }
    }

    /* The rows of `count` keys, from `at` on. Each is read while the one before it is added. */
    __device__ __forceinline__ void add(oj_ball (&pulls)[QUERIES][COLUMNS],
                                        const oj_ball (&errors)[QUERIES][OJ_WARP], int64_t at,
                                        const int (&offsets)[COLUMNS], int count) const {
        const double *v = values.planes.v + at;
        double next[COLUMNS];
#pragma unroll
        for (int c = 0; c < COLUMNS; c++) next[c] = v[offsets[c]];
        for (int k = 0; k < count; k++) {
            double own[COLUMNS];
            if (k + 1 < count) v += values.pitch;
#pragma unroll
            for (int c = 0; c < COLUMNS; c++) own[c] = next[c], next[c] = v[offsets[c]];
#pragma unroll
            for (int i = 0; i < QUERIES; i++) {
                const oj_ball by = errors[i][k];
                if (oj_is_absent(by)) continue;
#pragma unroll
                for (int c = 0; c < COLUMNS; c++) {
                    oj_ball &pull = pulls[i][c];
                    const double distance = own[c] - pull.v;
                    pull.r = fma(by.r, fabs(distance), pull.r);
                    pull.s2 = fma(by.s2 * distance, distance, pull.s2);
                    pull.e = fma(by.e, distance, pull.e);
                }
            }
        }
        for (int k = 0; values.planes.r && k < count; k++)
#pragma unroll
            for (int c = 0; c < COLUMNS; c++) {
                const double r = values.planes.r[at + k * values.pitch + offsets[c]];
#pragma unroll
                for (int i = 0; i < QUERIES; i++)
                    pulls[i][c].r = fma(fmax(errors[i][k].r, 0.0), r, pulls[i][c].r);
            }
    }
};

template <int COLUMNS> void pull(const puller<COLUMNS> &work) {
    oj_each<WARPS * OJ_WARP>(work.warps() * OJ_WARP, work);
}

/* The range of the values can only cut a ball, and a wider one cuts less. So the walk over them ends once it
 * leaves the ball whole, which is mostly after a few. */
void apply_pulls(const oj_strip &s, const oj_planes sums, int64_t parts) {
    const oj_attention at = s.call->at;
    const oj_balls v = s.call->tensor(V);
    const int64_t width = at.value_depth, count = s.rows() * width;
    const double rounding = oj_rounding_of_mean(&s.how, at.keys);
    oj_each(count, [=] __device__(int64_t k) {
        const oj_ball mean = oj_planes_at(&s.y, k);
        if (!oj_is_finite(mean)) return;
        oj_ball pull = {};
        for (int64_t i = k; i < parts * count; i += count)
            pull = {0, pull.r + sums.r[i], pull.s2 + sums.s2[i], pull.e + sums.e[i]};
        const int64_t row = k / width, query = s.queries.first + row % s.queries.count;
        const int64_t top = s.heads[row / s.queries.count].matrix[V] * at.keys * width + k % width;
        const oj_ball whole = oj_disturbed(mean, pull);
        oj_ball pulled;
        double low = mean.v, high = mean.v;
        int64_t j = oj_first_key(&at, query), end = oj_end_key(&at, query), more = 2;
        do {
            for (const int64_t stop = oj_min(j + (more *= 2), end); j < stop; j++) {
                if (s.weighings[row].lowered(&s.how, oj_exact(s.scores.v[s.place(row, j)])).v == -INFINITY)
                    continue;
                const oj_ball value = oj_factor(&s.how, oj_get(&s.how, &v, top + j * width));
                low = oj_least(low, value.v - value.r);
                high = oj_most(high, value.v + value.r);
            }
            pulled = oj_pulled_mean(mean, pull, low, high, rounding);
        } while (j < end && !(pulled.v == whole.v && pulled.r == whole.r && pulled.s2 == whole.s2));
        oj_planes_set(&s.y, k, pulled);
    });
}

} // namespace

oj_strip_pulls::oj_strip_pulls(const oj_strip &s) : strip(s) {
    const int64_t warps = s.head_count * oj_ceil_div(s.queries.count, QUERIES);
    const int64_t each = s.rows() * s.call->at.value_depth;
    parts = oj_max(oj_min(ENOUGH_WARPS / warps, oj_min(s.keys_at_once, s.keys.count) / SHORTEST_PART), 1);
    double *all = memory.zeros<double>(3 * parts * each);
    sums = {nullptr, all, all + parts * each, all + 2 * parts * each};
}

void oj_strip_pulls::add(oj_run keys, const oj_factor_view &values) {
    if (values.size.lines <= 2 * OJ_WARP)
        pull(puller<2>{strip, keys, values, sums, parts});
    else
        pull(puller<4>{strip, keys, values, sums, parts});
}

void oj_strip_pulls::apply() {
    apply_pulls(strip, sums, parts);
}
