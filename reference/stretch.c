#include "reference/stretch.h"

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

static void put_one_by_one(oj_ref *ref, const oj_stretch *s, const oj_planes *balls,
                           oj_sides (*value)(const oj_ref *, int result, const oj_elements *)) {
    for (int64_t k = 0, i = s->first; k < s->w->length; k++, i++) {
        if (!oj_is_open(balls, k)) {
            oj_put(ref, s->result, i, oj_planes_at(balls, k));
            continue;
        }
        const oj_elements at = oj_elements_at(s->walk, i);
        const oj_sides sides = value(ref, s->result, &at);
        oj_put_sides(ref, s->result, i, &sides);
    }
}

static void put_at_once(oj_ref *ref, int result, const oj_tile *tile) {
    oj_outlet *outlet = &ref->outlets[result];
    outlet->put += tile->count;
    if (outlet->kept)
        oj_copy_balls(oj_planes_from(&outlet->tile.planes, tile->first), tile->planes, tile->count);
    else
        ref->sink->tile(ref->sink->context, ref->thread, result, tile);
}

bool oj_put_on_vectors(oj_ref *ref, int result, int64_t begin, int64_t end, oj_formula *formula,
                       oj_sides (*value)(const oj_ref *, int result, const oj_elements *)) {
    enum { SHORTEST_RUN = 4 };
    if (!formula || !oj_suits_vectors(ref->how, end - begin)) return false;
    const oj_operand_walk walk = oj_operand_walk_of(ref->p);
    if (oj_count(oj_result_desc(ref->p, result)) != oj_elements_of_y(ref->p) ||
        walk.run_length < SHORTEST_RUN)
        return false;
    oj_vectors w = {ref->how, ref->scratch};
    for (oj_stretch s = {&w, ref, result, &walk, begin}; s.first < end; s.first += w.length) {
        oj_vectors_restart(&w, oj_min(end - s.first, OJ_VECTOR_LENGTH));
        const oj_planes balls = formula(&s);
        if (oj_any_is_open(balls, w.length))
            put_one_by_one(ref, &s, &balls, value);
        else
            put_at_once(ref, result, &(oj_tile){s.first, 1, w.length, balls});
    }
    return true;
}
