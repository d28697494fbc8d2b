/* gather and scatter_add are each other's gradient. A slice is a line along `dim`, or for embedding a row. */
#include "ops/index.h"
#include "reference/strip.h"
#include "reference/totals.h"

enum { X = OJ_INDEXED_X, INDEX = OJ_INDEXED_INDEX, SRC = OJ_INDEXED_SRC };

typedef struct line {
    int64_t start, step, length;
} line;

static int64_t at(line l, int64_t position) {
    return l.start + position * l.step;
}

static int64_t count_lines(const oj_problem *p, int input) {
    oj_lines lines = oj_lines_along(&p->in[input], oj_int(p, OJ_INDEXED_DIM));
    return lines.outer * lines.inner;
}

/* The line of `input` at the place where `owner` has its line `number`. Empty if `input` ends before. */
static line line_of(const oj_problem *p, int input, int owner, int64_t number) {
    const oj_desc *desc = &p->in[input];
    int dim = oj_axis(desc, oj_int(p, OJ_INDEXED_DIM));
    oj_lines lines = oj_lines_along(desc, dim);
    line found = {0, lines.inner, lines.length};
    for (int axis = desc->rank - 1; axis >= 0; axis--) {
        if (axis == dim) continue;
        int64_t position = number % p->in[owner].shape[axis];
        number /= p->in[owner].shape[axis];
        if (position >= desc->shape[axis]) return (line){0};
        found.start += position * oj_span(desc, axis + 1, desc->rank);
    }
    return found;
}

/* Whether an earlier step has left an index open. */
static bool in_doubt(const oj_ref *ref, int input, int64_t i) {
    return oj_read(&ref->in[input], i).r > 0;
}

/* Reads `table`, which has the shape of x, into a result with the shape of the input `like`. */
static void gather(oj_ref *ref, int result, int like, const oj_balls *table, int64_t begin, int64_t end) {
    for (int64_t number = begin; number < end; number++) {
        line to = line_of(ref->p, like, like, number), index = line_of(ref->p, INDEX, like, number);
        line from = line_of(ref->p, X, like, number);
        for (int64_t j = 0; j < to.length; j++) {
            oj_ball read = oj_exact(0);
            if (j < index.length)
                read = in_doubt(ref, INDEX, at(index, j))
                           ? oj_unspecified()
                           : oj_read(table, at(from, oj_index_at(&ref->in[INDEX], at(index, j))));
            oj_put(ref, result, at(to, j), read);
        }
    }
}

/* Adds `terms`, which have the shape of the input `like`, to x or to zeros. */
static void scatter(oj_ref *ref, int result, bool onto_x, int like, const oj_balls *terms, int64_t begin,
                    int64_t end) {
    const oj_rounding *how = ref->how;
    oj_tally *sums = OJ_NEW(ref->scratch, oj_tally, line_of(ref->p, X, X, 0).length);
    for (int64_t number = begin; number < end; number++) {
        line to = line_of(ref->p, X, X, number), index = line_of(ref->p, INDEX, X, number);
        line from = line_of(ref->p, like, X, number);
        for (int64_t i = 0; i < to.length; i++) sums[i] = (oj_tally){ref->p->out[0].dtype};
        for (int64_t i = 0; onto_x && i < to.length; i++)
            oj_tally_add(how, &sums[i], oj_get(how, &ref->in[X], at(to, i)));
        double astray = 0; /* what may land anywhere on the line */
        for (int64_t j = 0; j < index.length; j++) {
            oj_ball term = oj_get(how, terms, at(from, j));
            if (in_doubt(ref, INDEX, at(index, j)))
                astray += fabs(term.v) + term.r;
            else
                oj_tally_add(how, &sums[oj_index_at(&ref->in[INDEX], at(index, j))], term);
        }
        for (int64_t i = 0; i < to.length; i++) {
            if (astray != 0) oj_tally_add(how, &sums[i], oj_widen(oj_exact(0), astray));
            oj_put(ref, result, at(to, i), oj_tally_total(how, &sums[i]));
        }
    }
}

static int64_t x_lines(const oj_problem *p) {
    return count_lines(p, X);
}

static int64_t index_lines(const oj_problem *p) {
    return count_lines(p, INDEX);
}

static int64_t src_lines(const oj_problem *p) {
    return count_lines(p, SRC);
}

static int64_t x_elements(const oj_problem *p) {
    return oj_count(&p->in[X]);
}

static void gather_forward(oj_ref *ref, int64_t begin, int64_t end) {
    gather(ref, 0, INDEX, &ref->in[X], begin, end);
}

static void gather_backward(oj_ref *ref, int64_t begin, int64_t end) {
    scatter(ref, OJ_GRAD(X), false, INDEX, ref->upstream, begin, end);
}

static void scatter_forward(oj_ref *ref, int64_t begin, int64_t end) {
    scatter(ref, 0, true, SRC, &ref->in[SRC], begin, end);
}

static void scatter_grad_x(oj_ref *ref, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i++) oj_put(ref, OJ_GRAD(X), i, oj_read(ref->upstream, i));
}

static void scatter_grad_src(oj_ref *ref, int64_t begin, int64_t end) {
    gather(ref, OJ_GRAD(SRC), SRC, ref->upstream, begin, end);
}

/* ---- embedding ---- */

static int64_t count_lookups(const oj_problem *p) {
    return oj_count(&p->in[OJ_EMBEDDING_INDEX]);
}

static int64_t count_rows(const oj_problem *p) {
    return p->in[OJ_EMBEDDING_WEIGHT].shape[0];
}

static void embedding_forward(oj_ref *ref, int64_t begin, int64_t end) {
    const oj_balls *weight = &ref->in[OJ_EMBEDDING_WEIGHT];
    int64_t width = weight->desc.shape[1];
    oj_strip strip;
    for (int64_t lookup = begin; lookup < end; lookup++) {
        int64_t row = oj_index_at(&ref->in[OJ_EMBEDDING_INDEX], lookup);
        if (in_doubt(ref, OJ_EMBEDDING_INDEX, lookup)) {
            for (int64_t k = 0; k < width; k++) oj_put(ref, 0, lookup * width + k, oj_unspecified());
            continue;
        }
        OJ_EACH_PIECE (piece, width) {
            oj_read_strip(&strip, weight, oj_run_from(row * width, 1), piece);
            oj_put_strip(ref, 0, &strip, oj_run_from(lookup * width, 1), piece);
        }
    }
}

/* For each row, the list of the lookups that add to its gradient. A list ends with -1. */
typedef struct readers {
    int64_t *first, *next;
    bool in_doubt; /* some lookup may be of any row */
} readers;

static const void *find_readers(oj_ref *ref) {
    readers *r = OJ_NEW(ref->scratch, readers, 1);
    r->first = OJ_NEW(ref->scratch, int64_t, count_rows(ref->p));
    r->next = OJ_NEW(ref->scratch, int64_t, count_lookups(ref->p));
    for (int64_t row = 0; row < count_rows(ref->p); row++) r->first[row] = -1;
    for (int64_t lookup = count_lookups(ref->p) - 1; lookup >= 0; lookup--) {
        int64_t row = oj_index_at(&ref->in[OJ_EMBEDDING_INDEX], lookup);
        r->in_doubt |= in_doubt(ref, OJ_EMBEDDING_INDEX, lookup);
        if (row == oj_padding_row(ref->p)) continue;
        r->next[lookup] = r->first[row];
        r->first[row] = lookup;
    }
    return r;
}

static void embedding_backward(oj_ref *ref, int64_t begin, int64_t end) {
    const oj_rounding *how = ref->how;
    const readers *r = ref->shared;
    int64_t width = ref->p->in[OJ_EMBEDDING_WEIGHT].shape[1];
    oj_strip strip;
    for (int64_t row = begin; row < end; row++)
        OJ_EACH_PIECE (piece, width) {
            oj_fill_strip(&strip, piece.count, 0);
            for (int64_t j = 0; j < piece.count && (r->first[row] >= 0 || r->in_doubt); j++) {
                oj_sum sum = {0};
                for (int64_t lookup = r->first[row]; lookup >= 0; lookup = r->next[lookup])
                    oj_sum_add(how, &sum, oj_get(how, ref->upstream, lookup * width + piece.first + j));
                oj_strip_set(&strip, j, r->in_doubt ? oj_unspecified() : oj_sum_total(how, &sum));
            }
            oj_put_strip(ref, OJ_GRAD(OJ_EMBEDDING_WEIGHT), &strip, oj_run_from(row * width, 1), piece);
        }
}

const oj_reference oj_references_index[] = {
    {"gather", {{OJ_BIT(0), index_lines, gather_forward}, {OJ_BIT(OJ_GRAD(X)), x_lines, gather_backward}}},
    {"scatter_add",
     {{OJ_BIT(0), x_lines, scatter_forward},
      {OJ_BIT(OJ_GRAD(X)), x_elements, scatter_grad_x},
      {OJ_BIT(OJ_GRAD(SRC)), src_lines, scatter_grad_src}}},
    {"embedding",
     {{OJ_BIT(0), count_lookups, embedding_forward},
      {OJ_BIT(OJ_GRAD(OJ_EMBEDDING_WEIGHT)), count_rows, embedding_backward, find_readers}}},
    {0},
};
