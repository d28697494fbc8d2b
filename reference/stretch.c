#include "reference/stretch.h"

#include "reference/broadcast.h"

oj_planes oj_stretch_upstream(const oj_stretch *s) {
    return oj_vector_read(s->w, s->ref->upstream, s->first);
}

/* Within a run of the walk, an input either stays or moves with y. */
static oj_planes part_of_run(oj_vectors *w, const oj_balls *x, int64_t first, bool moves) {
    return moves ? oj_vector_read(w, x, first) : oj_vector_of(w, oj_read(x, first));
}

oj_planes oj_stretch_input(const oj_stretch *s, int input) {
    oj_vectors *w = s->w;
    const oj_balls *x = &s->ref->in[input];
    const int64_t length = w->length, run_length = s->walk->run_length, step = s->walk->steps[input];
    if (oj_count(&s->ref->p->in[input]) == oj_elements_of_y(s->ref->p)) return oj_vector_read(w, x, s->first);
    if (s->first % run_length + length <= run_length)
        return part_of_run(w, x, oj_elements_at(s->walk, s->first).in[input], step);
    const oj_planes gathered = oj_vector_new(w);
    const int used = w->used;
    for (int64_t k = 0; k < length; k += w->length, w->used = used) {
        w->length = oj_min(run_length - (s->first + k) % run_length, length - k);
        const oj_planes part = part_of_run(w, x, oj_elements_at(s->walk, s->first + k).in[input], step);
        oj_copy_balls(oj_planes_from(&gathered, k), part, w->length);
    }
    w->length = length;
    return gathered;
}

/* ---- The walks ---- */

typedef struct walker {
    oj_stretch s;
    oj_ref *ref;
    oj_formula *formula;
    oj_open_value *value;
} walker;

static oj_planes balls_from(walker *it, int64_t first, int64_t length) {
    it->s.first = first;
    oj_vectors_restart(it->s.w, length);
    return it->formula(&it->s);
}

static oj_sides open_value(const walker *it, int64_t i) {
    const oj_elements at = oj_elements_at(it->s.walk, i);
    return it->value(it->ref, it->s.result, &at);
}

static void put_stretch(walker *it, int64_t first, int64_t length) {
    oj_ref *ref = it->ref;
    const int result = it->s.result;
    const oj_planes balls = balls_from(it, first, length);
    if (!oj_any_is_open(balls, length)) {
        oj_put_run(ref, result, (oj_tile){first, 1, length, balls});
        return;
    }
    for (int64_t k = 0; k < length; k++) {
        if (!oj_is_open(&balls, k)) {
            oj_put(ref, result, first + k, oj_planes_at(&balls, k));
            continue;
        }
        const oj_sides sides = open_value(it, first + k);
        oj_put_sides(ref, result, first + k, &sides);
    }
}

/* Term k goes to sums[k step]. */
OJ_INNER_LOOP static void add_stretch(walker *it, int64_t first, int64_t length, oj_sum *sums, int64_t step) {
    const oj_rounding *how = it->ref->how;
    const oj_planes terms = oj_vector_stage(it->s.w, balls_from(it, first, length));
    for (int64_t k = 0; k < length; k++)
        oj_sum_add(how, &sums[k * step],
                   oj_is_open(&terms, k) ? oj_stage(how, oj_all_sides(open_value(it, first + k)))
                                         : oj_planes_at(&terms, k));
}

/* The element of y for which an element of the input is repeated the kth time. */
static int64_t repeat_at(const oj_desc *y, const oj_repeats *repeats, int64_t k) {
    int64_t element = 0, stride = 1;
    for (int axis = y->rank - 1; axis >= 0; stride *= y->shape[axis--]) {
        const bool repeated = repeats->repeated & OJ_BIT(axis);
        element += stride * (repeated ? k % y->shape[axis] : repeats->index[axis]);
        if (repeated) k /= y->shape[axis];
    }
    return element;
}

/* A stretch has one term each of neighbouring sums if the input moves with y, and else many terms of one. */
static void put_sums(walker *it, int64_t begin, int64_t end) {
    oj_ref *ref = it->ref;
    const int input = it->s.result - OJ_GRAD(0);
    const oj_desc *y = ref->p->out;
    const int64_t run_length = it->s.walk->run_length, step = it->s.walk->steps[input];
    oj_sum *sums = OJ_NEW(ref->scratch, oj_sum, oj_min(end - begin, OJ_VECTOR_LENGTH));
    for (int64_t i = begin, count; i < end; i += count) {
        const oj_repeats repeats = oj_repeats_of(&ref->p->in[input], i, y);
        count = step ? oj_min(oj_min(end - i, run_length - i % run_length), OJ_VECTOR_LENGTH) : 1;
        memset(sums, 0, (size_t)count * sizeof *sums);
        for (int64_t k = 0, terms; k < repeats.count; k += terms) {
            terms = step ? 1 : oj_min(run_length - k % run_length, OJ_VECTOR_LENGTH);
            add_stretch(it, repeat_at(y, &repeats, k), count * terms, sums, step);
        }
        for (int64_t k = 0; k < count; k++)
            oj_put(ref, it->s.result, i + k, oj_sum_total(ref->how, &sums[k]));
    }
}

/* The choice follows from the call alone, so that no ball depends on the threads. */
bool oj_put_on_vectors(oj_ref *ref, int result, int64_t begin, int64_t end, oj_formula *formula,
                       oj_open_value *value) {
    enum { SHORTEST_RUN = 4 };
    if (!formula || !oj_suits_vectors(ref->how, oj_elements_of_y(ref->p))) return false;
    const oj_operand_walk walk = oj_operand_walk_of(ref->p);
    if (walk.run_length < SHORTEST_RUN) return false;
    oj_vectors w = {ref->how, ref->scratch};
    walker it = {{&w, ref, result, &walk}, ref, formula, value};
    if (oj_count(oj_result_desc(ref->p, result)) < oj_elements_of_y(ref->p))
        put_sums(&it, begin, end);
    else
        for (int64_t i = begin; i < end; i += OJ_VECTOR_LENGTH)
            put_stretch(&it, i, oj_min(end - i, OJ_VECTOR_LENGTH));
    return true;
}
