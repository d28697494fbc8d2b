#include "reference/vector_sweeps.h"

#include "reference/vector_loop.h"

static oj_planes held(oj_vectors *w, const oj_holding *holding, oj_planes a, oj_planes to) {
    const oj_dtype own = holding->own.storage, narrow = holding->narrow.storage;
    if (oj_is_half(narrow)) a = oj_vector_stored_as(w, OJ_F32, a, false);
    if (oj_are_two_halves(own, narrow)) a = oj_vector_stored_as(w, own, a, true);
    w->next = to;
    return oj_vector_stored_as(w, narrow, a, true);
}

bool oj_hold_on_vectors(const oj_hold_job *job, int64_t begin, int64_t end) {
    if (job->scaled || !oj_suits_vectors(&job->holding.compute, end - begin)) return false;
    oj_arena arena = {0};
    oj_vectors w = {&job->holding.compute, &arena};
    for (int64_t first = begin; first < end; first += w.length) {
        oj_vectors_restart(&w, oj_min(end - first, OJ_VECTOR_LENGTH));
        const oj_planes balls =
            held(&w, &job->holding, oj_vector_read(&w, &job->from, first), oj_planes_from(&job->to, first));
        if (!oj_any_is_open(balls, w.length)) continue;
        for (int64_t k = 0; k < w.length; k++)
            if (oj_is_open(&balls, k)) oj_hold_at(job, first + k);
    }
    oj_arena_free(&arena);
    return true;
}

OJ_ALWAYS_INLINE double kept_part(double reach, double earlier_terms, double old, double term, double added) {
    return reach > 0 ? (earlier_terms > 0 ? added : term) : old;
}

/* Each term that is not exactly 0 starts its sum, or has given it the ball in `added`. Open ones are left. */
OJ_ON_VECTORS static void keep_terms(oj_running_sums sums, oj_planes terms, oj_planes added, int64_t count) {
    double *v = sums.planes.v, *r = sums.planes.r, *s2 = sums.planes.s2, *e = sums.planes.e;
#pragma omp simd
    for (int64_t k = 0; k < count; k++) {
        const double reach = fabs(terms.v[k]) + terms.r[k], counted = isnan(added.r[k]) ? 0 : reach,
                     before = sums.terms[k];
        sums.magnitudes[k] += counted;
        sums.terms[k] = (float)(before + (counted > 0 ? 1.0 : 0.0));
        v[k] = kept_part(counted, before, v[k], terms.v[k], added.v[k]);
        r[k] = kept_part(counted, before, r[k], terms.r[k], added.r[k]);
        s2[k] = kept_part(counted, before, s2[k], terms.s2[k], added.s2[k]);
        e[k] = kept_part(counted, before, e[k], terms.e[k], added.e[k]);
    }
}

OJ_ON_VECTORS static float most_of(const float *terms, int64_t count) {
    float most = 0;
#pragma omp simd reduction(max : most)
    for (int64_t k = 0; k < count; k++) most = terms[k] > most ? terms[k] : most;
    return most;
}

static oj_running_sums sums_from(const oj_running_sums *sums, int64_t first) {
    return (oj_running_sums){oj_planes_from(&sums->planes, first), sums->terms + first,
                             sums->magnitudes + first};
}

bool oj_add_term_on_vectors(const oj_add_term_job *job, int64_t begin, int64_t end) {
    if (job->inner || !oj_suits_vectors(&job->holding.compute, end - begin)) return false;
    oj_arena arena = {0};
    oj_vectors w = {&job->holding.compute, &arena};
    for (int64_t first = begin; first < end; first += w.length) {
        oj_vectors_restart(&w, oj_min(end - first, OJ_VECTOR_LENGTH));
        const oj_running_sums sums = sums_from(&job->sums, first);
        const oj_planes terms = oj_vector_read(&w, &job->term, first), anywhere = {0};
        const oj_planes added = most_of(sums.terms, w.length) == 0
                                    ? oj_vector_within(&w, terms, OJ_ORDINARY)
                                    : oj_vector_add(&w, held(&w, &job->holding, sums.planes, anywhere),
                                                    held(&w, &job->holding, terms, anywhere));
        keep_terms(sums, terms, added, w.length);
        if (!oj_any_is_open(added, w.length)) continue;
        for (int64_t k = 0; k < w.length; k++)
            if (oj_is_open(&added, k)) oj_add_term_at(job, first + k);
    }
    oj_arena_free(&arena);
    return true;
}

/* Each position in a vector has a sum of its own, so the order is the same on any processor. */
enum { COHERENT_SUMS = 64 };

OJ_ON_VECTORS static oj_coherence_sums cohere(const oj_planes *planes, int64_t first, int64_t count) {
    double squares[COHERENT_SUMS] = {0}, counted[COHERENT_SUMS] = {0};
    for (int64_t begin = 0; begin < count; begin += COHERENT_SUMS) {
        const double *r = planes->r + first + begin, *s2 = planes->s2 + first + begin,
                     *e = planes->e + first + begin;
        const int64_t length = oj_min(count - begin, COHERENT_SUMS);
#pragma omp simd
        for (int64_t k = 0; k < length; k++) {
            const double variance = s2[k] + 0 * r[k]; /* NaN where the radius is infinite */
            const uint64_t mask = variance > 0 ? UINT64_MAX : 0;
            squares[k] += oj_bits_double(oj_double_bits(e[k] * e[k] / variance) & mask);
            counted[k] += oj_bits_double(oj_double_bits(1) & mask);
        }
    }
    oj_coherence_sums all = {0};
    for (int64_t k = 0; k < oj_min(count, COHERENT_SUMS); k++)
        all.squares += squares[k], all.counted += counted[k];
    return all;
}

oj_coherence_sums oj_cohere_on_vectors(const oj_planes *planes, int64_t first, int64_t end) {
    return cohere(planes, first, end - first);
}

OJ_ON_VECTORS static void tighten(const oj_tighten_job *given, int64_t begin, int64_t end) {
    const oj_tighten_job job = {given->planes, .coherence = given->coherence};
#pragma omp simd
    for (int64_t k = begin; k < end; k++) oj_tighten_at(&job, k);
}

bool oj_tighten_on_vectors(const oj_tighten_job *job, int64_t begin, int64_t end) {
    if (!job->how.worst) tighten(job, begin, end);
    return true;
}

void oj_scatter_tile(const oj_planes *to, const oj_tile *tile) {
    if (tile->step == 1)
        oj_copy_balls(oj_planes_from(to, tile->first), tile->planes, tile->count);
    else
        for (int64_t k = 0; k < tile->count; k++)
            oj_planes_set(to, tile->first + k * tile->step, oj_planes_at(&tile->planes, k));
}

OJ_ON_VECTORS static bool are_finite(const double *values, int64_t count) {
    double zero = 0;
#pragma omp simd reduction(+ : zero)
    for (int64_t k = 0; k < count; k++) zero += 0 * values[k];
    return zero == 0;
}

bool oj_receive_unchanged(const oj_receipt *r, const oj_tile *tile) {
    if (r->shown.data || (r->is_judged && r->is_widened) ||
        (r->is_gradient && !are_finite(tile->planes.v, tile->count)))
        return false;
    if (r->tensor.v) oj_scatter_tile(&r->tensor, tile);
    return true;
}

/* A NaN counts as inexact. */
OJ_ON_VECTORS static bool store_floats(float *to, const double *v, const double *r, int64_t count) {
    double lost = 0;
#pragma omp simd reduction(+ : lost)
    for (int64_t k = 0; k < count; k++) {
        to[k] = (float)v[k];
        lost += fabs((float)v[k] - v[k]) + r[k];
    }
    return lost == 0;
}

bool oj_store_all_exactly(const oj_array *stored, const oj_tile *tile) {
    if (stored->desc.dtype == OJ_F32 && tile->step == 1 &&
        store_floats((float *)stored->data + tile->first, tile->planes.v, tile->planes.r, tile->count))
        return true;
    bool exact = true;
    for (int64_t k = 0, i = tile->first; k < tile->count; k++, i += tile->step)
        exact &= oj_store_exactly(stored, i, oj_planes_at(&tile->planes, k));
    return exact;
}
