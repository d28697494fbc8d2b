/* reference/index.c. */
#include "engine/calls.cuh"
#include "engine/lists.cuh"

extern "C" {
#include "ops/index.h"
#include "reference/totals.h"
}

namespace {

constexpr int X = OJ_INDEXED_X, INDEX = OJ_INDEXED_INDEX, SRC = OJ_INDEXED_SRC;

/* ---- gather and scatter_add ---- */

/* A tensor as lines along `dim`, each of which stands at a position on the other axes. */
struct lined {
    oj_desc across; /* with a size of 1 along `dim` */
    oj_divisor sizes[OJ_MAX_RANK];
    oj_groups groups;
    int64_t length, step;

    lined(const oj_problem *p, int input) : lined(p->in[input], oj_int(p, OJ_INDEXED_DIM)) {}

    lined(const oj_desc &desc, int64_t dim)
        : across(desc), groups(oj_groups_of(oj_lines_along(&desc, dim))),
          length(oj_lines_along(&desc, dim).length), step(oj_lines_along(&desc, dim).inner) {
        across.shape[oj_axis(&desc, dim)] = 1;
        for (int axis = 0; axis < across.rank; axis++) sizes[axis] = across.shape[axis];
    }

    /* The line that stands where `other` has its line `number`, if this tensor reaches so far. */
    __device__ int64_t line_beside(const lined &other, int64_t number) const {
        int64_t line = 0, lines = 1;
#pragma unroll 1
        for (int axis = across.rank - 1; axis >= 0; lines *= across.shape[axis--]) {
            const int64_t outer = other.sizes[axis].quotient(number);
            const int64_t position = number - outer * other.sizes[axis].by;
            if (position >= across.shape[axis]) return OJ_NOWHERE;
            line += position * lines;
            number = outer;
        }
        return line;
    }

    __device__ int64_t element(int64_t line, int64_t j) const {
        return groups.across.offset_of(line) + j * step;
    }
};

/* Reads `table`, which has the shape of x, into a result with the shape of the input `like`. */
void gather(oj_ref *ref, int result, int like, const oj_balls table) {
    const lined to(ref->p, like), index(ref->p, INDEX), from(ref->p, X);
    const oj_balls indices = ref->in[INDEX];
    oj_put_all(ref, result, [=] __device__(int64_t i) {
        const int64_t number = to.groups.across.position_of(i), j = to.groups.along.position_of(i);
        const int64_t line = index.line_beside(to, number);
        if (line == OJ_NOWHERE || j >= index.length) return oj_exact(0);
        const int64_t at = index.element(line, j);
        if (oj_read(&indices, at).r > 0) return oj_unspecified();
        return oj_read(&table, from.element(from.line_beside(to, number), oj_index_at(&indices, at)));
    });
}

/* Adds `terms`, which have the shape of the input `like`, to `onto`. */
void scatter(oj_ref *ref, int result, const oj_balls onto, int like, const oj_balls terms) {
    const lined to(ref->p, X), index(ref->p, INDEX), from(ref->p, like);
    const int64_t places = oj_count(&ref->p->in[X]), lines = oj_count(&index.across);
    if (!oj_wants(ref, result) || !oj_lists_fit(places, lines, index.length)) return;
    const oj_rounding how = *ref->how;
    const oj_balls indices = ref->in[INDEX];
    const oj_dtype dtype = ref->p->out[0].dtype;
    oj_scratch scratch;
    const oj_lists l =
        oj_list_places(places, lines, index.length, scratch, [=] __device__(int64_t line, int64_t j) {
            const int64_t at = index.element(line, j);
            if (oj_read(&indices, at).r == 0)
                return oj_entry{at, to.element(to.line_beside(index, line), oj_index_at(&indices, at))};
            const oj_ball term = oj_get(&how, &terms, from.element(from.line_beside(index, line), j));
            return oj_entry{at, OJ_NOWHERE, fabs(term.v) + term.r};
        });
    oj_put_all<128>(ref, result, [=] __device__(int64_t i) {
        oj_tally tally = {dtype};
        if (onto.desc.present) oj_tally_add(&how, &tally, oj_get(&how, &onto, i));
        const int64_t line = index.line_beside(to, to.groups.across.position_of(i));
        for (int64_t at = l.first[i]; at > 0; at = l.next[at - 1]) {
            const int64_t j = index.groups.along.position_of(at - 1);
            oj_tally_add(&how, &tally, oj_get(&how, &terms, from.element(from.line_beside(index, line), j)));
        }
        if (line != OJ_NOWHERE && l.astray[line] != 0)
            oj_tally_add(&how, &tally, oj_widen(oj_exact(0), l.astray[line]));
        return oj_tally_total(&how, &tally);
    });
}

void gather_and_back(oj_ref *ref) {
    gather(ref, 0, INDEX, ref->in[X]);
    if (oj_wants(ref, OJ_GRAD(X))) scatter(ref, OJ_GRAD(X), {}, INDEX, ref->upstream[0]);
}

void scatter_and_back(oj_ref *ref) {
    scatter(ref, 0, ref->in[X], SRC, ref->in[SRC]);
    if (!(ref->wanted & OJ_BACKWARD_RESULTS)) return;
    const oj_balls upstream = ref->upstream[0];
    oj_put_all(ref, OJ_GRAD(X), [=] __device__(int64_t i) { return oj_read(&upstream, i); });
    gather(ref, OJ_GRAD(SRC), SRC, upstream);
}

/* ---- embedding ---- */

void embedding(oj_ref *ref) {
    const oj_rounding how = *ref->how;
    const oj_balls indices = ref->in[OJ_EMBEDDING_INDEX], weight = ref->in[OJ_EMBEDDING_WEIGHT];
    const oj_divisor width = weight.desc.shape[1];
    oj_put_all(ref, 0, [=] __device__(int64_t i) {
        const int64_t lookup = width.quotient(i);
        if (oj_read(&indices, lookup).r > 0) return oj_unspecified();
        return oj_read(&weight, i + (oj_index_at(&indices, lookup) - lookup) * width.by);
    });
    const int64_t rows = weight.desc.shape[0], lookups = oj_count(&indices.desc),
                  padding = oj_padding_row(ref->p);
    if (!oj_wants(ref, OJ_GRAD(OJ_EMBEDDING_WEIGHT)) || !oj_lists_fit(rows, 1, lookups)) return;
    const oj_balls upstream = ref->upstream[0];
    oj_scratch scratch;
    const oj_lists l = oj_list_places(rows, 1, lookups, scratch, [=] __device__(int64_t, int64_t lookup) {
        const bool in_doubt = oj_read(&indices, lookup).r > 0;
        const int64_t row = oj_index_at(&indices, lookup);
        return oj_entry{lookup, in_doubt || row == padding ? OJ_NOWHERE : row, (double)in_doubt};
    });
    oj_put_all<128>(ref, OJ_GRAD(OJ_EMBEDDING_WEIGHT), [=] __device__(int64_t i) {
        if (*l.astray != 0) return oj_unspecified();
        const int64_t row = width.quotient(i), column = i - row * width.by;
        if (l.first[row] == 0) return oj_exact(0);
        oj_sum sum = {};
        for (int64_t j = l.first[row]; j > 0; j = l.next[j - 1])
            oj_sum_add(&how, &sum, oj_get(&how, &upstream, (j - 1) * width.by + column));
        return oj_sum_total(&how, &sum);
    });
}

} // namespace

extern "C" const oj_engine_reference oj_engine_index[] = {
    {"gather", gather_and_back},
    {"scatter_add", scatter_and_back},
    {"embedding", embedding},
    {},
};
