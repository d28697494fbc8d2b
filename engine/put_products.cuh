/* A result that is a stack of matrix products, cut into tiles and blocks that fit the budget. */
#ifndef OJ_ENGINE_PUT_PRODUCTS_CUH
#define OJ_ENGINE_PUT_PRODUCTS_CUH

#include "engine/product_sums.cuh"

struct oj_product_result {
    int result;
    oj_stack stack;
    bool transposed; /* the result is the stack of the transposes */
    int64_t depth;
    int64_t stage_depth; /* if not 0, a stage is marked after every so many terms */
    oj_source left, right;
    bool right_is_shared; /* by all matrices */
    oj_regularity down;
    oj_finish finish;
};

/* Some neighbouring matrices, lines and columns of a stack. */
struct oj_block_of_sums {
    oj_stack first, size;

    /* Visits its parts of at most that size, for as long as `visit` is true. */
    template <class F> bool each_part(oj_stack most, F visit) const {
        for (int64_t m = 0; m < size.matrices; m += most.matrices)
            for (int64_t i = 0; i < size.height; i += most.height)
                for (int64_t j = 0; j < size.width; j += most.width)
                    if (!visit(oj_block_of_sums{{first.matrices + m, first.height + i, first.width + j},
                                                {oj_min(most.matrices, size.matrices - m),
                                                 oj_min(most.height, size.height - i),
                                                 oj_min(most.width, size.width - j)}}))
                        return false;
        return true;
    }
};

inline int64_t oj_count_of(oj_stack size) {
    return size.matrices * size.height * size.width;
}

/* The largest part of the result that is contiguous and takes at most a quarter of the budget. */
inline oj_stack oj_tile_size(const oj_product_result &p) {
    const double bytes = 4.0 * sizeof(oj_ball);
    oj_stack tile = p.stack;
    int64_t &inner = p.transposed ? tile.height : tile.width,
            &outer = p.transposed ? tile.width : tile.height;
    tile.matrices = oj_at_once(tile.matrices, bytes * (double)outer * (double)inner);
    outer = oj_at_once(outer, bytes * (double)inner);
    inner = oj_at_once(inner, bytes);
    return tile;
}

struct oj_block_size {
    oj_stack sums;
    int64_t depth;
};

/* Cuts up the matrices, and then halves the longest side, until a block fits the rest of the budget. Long
 * sums are cut first, since cuBLAS fills the GPU with many matrices better than with deep ones. */
inline oj_block_size oj_block_size_in(const oj_rounding *how, const oj_product_result &p, oj_stack tile) {
    constexpr double LINE_BYTES = 160;
    constexpr int64_t LONG = 16 * OJ_PANEL_DEPTH;
    const double budget = 0.75 * (double)oj_gpu_now()->budget;
    const double factor = oj_factors::bytes(p.left.exact && p.right.exact && how->factor_u == 0);
    for (int64_t depth = p.depth;;) {
        const double height = (double)oj_aligned(tile.height), width = (double)oj_aligned(tile.width);
        const double bytes = height * width * oj_sums::bytes(how, depth) +
                             (height + width) * ((double)depth * factor + LINE_BYTES);
        int64_t &longer = tile.height > tile.width ? tile.height : tile.width;
        const bool is_long = depth > LONG && tile.matrices > 1 && bytes * (double)tile.matrices > budget;
        const bool cuts_depth =
            is_long || (depth > OJ_PANEL_DEPTH && (depth > 4 * longer || longer <= OJ_LINE_ALIGNMENT));
        if ((bytes <= budget && !is_long) || (!cuts_depth && longer <= OJ_LINE_ALIGNMENT))
            return {{oj_at_once(tile.matrices, bytes / 0.75), tile.height, tile.width}, depth};
        if (cuts_depth)
            depth = oj_ceil_div(depth, 2 * OJ_PANEL_DEPTH) * OJ_PANEL_DEPTH;
        else
            longer = oj_aligned(oj_ceil_div(longer, 2));
    }
}

template <class P> struct oj_places_from {
    P place;
    int64_t matrix, line, term;

    __device__ int64_t operator()(int64_t m, int64_t i, int64_t k) const {
        return place(matrix + m, line + i, term + k);
    }
};

/* An empty tensor has nothing that could be read in place of an absent factor. */
template <class P>
oj_elements_at<oj_places_from<P>> oj_elements_from(const oj_elements_at<P> &all, int64_t matrix, int64_t line,
                                                   int64_t term) {
    return {oj_count(&all.tensor.desc) ? all.tensor : oj_balls{}, {all.place, matrix, line, term}};
}

/* Puts the totals of a block. False if the work is to stop. */
template <class L, class R, class G>
bool oj_total_block(oj_ref *ref, const oj_product_result &p, const oj_block_of_sums &block,
                    int64_t most_depth, const oj_totals_place &to, const L &left, const R &right, G goes_on) {
    const oj_stack first = block.first, size = block.size;
    oj_sums sums(ref, size, p.down);
    for (int64_t start = 0; start < p.depth; start += most_depth) {
        const int64_t depth = oj_min(most_depth, p.depth - start);
        if (!goes_on((double)oj_count_of(size) * (double)depth)) return false;
        oj_factors a(ref, {size.matrices, size.height, depth}, p.left,
                     oj_elements_from(left, first.matrices, first.height, start));
        oj_factors b(ref, {p.right_is_shared ? 1 : size.matrices, size.width, depth}, p.right,
                     oj_elements_from(right, first.matrices, first.width, start));
        if (p.stage_depth == 0 && start + depth == p.depth) {
            sums.total(a.all(), b.all(), to);
            return true;
        }
        for (int64_t k = 0, count; k < depth; k += count) {
            const int64_t to_stage = p.stage_depth ? p.stage_depth - (start + k) % p.stage_depth : INT64_MAX;
            count = oj_min(depth - k, to_stage);
            sums.add(a.all().terms(k, count), b.all().terms(k, count));
            if (count == to_stage) sums.stage();
        }
    }
    sums.total(to);
    return true;
}

/* `left` and `right` are the oj_elements_at of the whole stack. */
template <class L, class R> void oj_put_products(oj_ref *ref, const oj_product_result &p, L left, R right) {
    if (oj_count_of(p.stack) == 0) return;
    const oj_stack most = oj_tile_size(p);
    const oj_block_size block_size = oj_block_size_in(ref->how, p, most);
    oj_scratch scratch;
    const oj_planes planes = scratch.planes(oj_count_of(most));
    double done = 0;
    auto goes_on = [&](double terms) {
        done += terms;
        return oj_goes_on(ref, (done - terms) / (double)oj_count_of(p.stack) / (double)p.depth);
    };
    const int64_t matrix_step = p.stack.height * p.stack.width;
    const int64_t line_step = p.transposed ? 1 : p.stack.width,
                  column_step = p.transposed ? p.stack.height : 1;
    auto index_of = [&](oj_stack at) {
        return at.matrices * matrix_step + at.height * line_step + at.width * column_step;
    };
    oj_block_of_sums{{}, p.stack}.each_part(most, [&](const oj_block_of_sums &tile) {
        const bool is_whole = tile.each_part(block_size.sums, [&](const oj_block_of_sums &block) {
            const oj_totals_place to = {oj_planes_from(&planes, index_of(block.first) - index_of(tile.first)),
                                        matrix_step,
                                        line_step,
                                        column_step,
                                        p.finish,
                                        block.first.matrices,
                                        block.first.height,
                                        block.first.width};
            return oj_total_block(ref, p, block, block_size.depth, to, left, right, goes_on);
        });
        if (is_whole) oj_put_tile(ref, p.result, {index_of(tile.first), oj_count_of(tile.size), planes});
        return is_whole;
    });
}

#endif
