#include "reference/strip.h"

#include "reference/approximation.h"
#include "reference/vector_functions.h"
#include "reference/vector_loop.h"

/* A shorter run is not worth a call. */
enum { SHORT_RUN = 8 };

__extension__ const double oj_ones[] = {[0 ... OJ_STRIP_LENGTH - 1] = 1};

static oj_planes poj_lanes_for(oj_strip *strip) {
    return (oj_planes){strip->v, strip->r, strip->s2, strip->e};
}

/* Numbers that are not negative are in the order of their bits, with NaN last. */
OJ_ON_VECTORS static double extent_of(const oj_strip *strip, int64_t count) {
    int64_t most = (int64_t)oj_double_bits(1);
#pragma omp simd reduction(max : most)
    for (int64_t j = 0; j < count; j++) {
        const int64_t bits = (int64_t)oj_double_bits(fabs(fabs(strip->v[j]) + strip->r[j]));
        most = bits > most ? bits : most;
    }
    return oj_bits_double((uint64_t)most);
}

double oj_strip_extent(const oj_strip *strip, int64_t count) {
    return extent_of(strip, count);
}

/* The part of a piece that lies in one run. */
typedef struct part {
    int64_t j, count, first;
    int64_t run, offset;
} part;

static part first_part(oj_runs runs, oj_piece piece) {
    const bool is_first = piece.first < runs.length;
    return (part){.run = is_first ? 0 : piece.first / runs.length,
                  .offset = is_first ? piece.first : piece.first % runs.length};
}

static bool next_part(part *p, oj_runs runs, oj_piece piece) {
    p->j += p->count;
    p->count = oj_min(runs.length - p->offset, piece.count - p->j);
    p->first = runs.start + p->run++ * runs.stride + p->offset * runs.step;
    p->offset = 0;
    return p->count > 0;
}

OJ_ON_VECTORS static void fill(double *plane, int64_t count, double value) {
#pragma omp simd
    for (int64_t j = 0; j < count; j++) plane[j] = value;
}

void oj_fill_strip(oj_strip *strip, int64_t count, double value) {
    fill(strip->v, oj_lanes_for(count), value);
    fill(strip->r, oj_lanes_for(count), 0);
    fill(strip->s2, oj_lanes_for(count), 0);
    fill(strip->e, oj_lanes_for(count), 0);
}

double oj_read_strip(oj_strip *strip, const oj_balls *x, oj_runs runs, oj_piece piece) {
    const bool is_plain = x->data && x->desc.dtype != OJ_I64;
    const int64_t lanes = oj_lanes_for(piece.count), exact = is_plain ? 0 : piece.count;
    fill(strip->v + lanes - OJ_STRIP_LANES, OJ_STRIP_LANES, 0);
    fill(strip->r + exact, lanes - exact, 0);
    fill(strip->s2 + exact, lanes - exact, 0);
    fill(strip->e + exact, lanes - exact, 0);
    const oj_planes planes = poj_lanes_for(strip);
    for (part p = first_part(runs, piece); next_part(&p, runs, piece);) {
        if (is_plain && runs.step == 0)
            fill(strip->v + p.j, p.count, oj_value_at(x, p.first));
        else if (is_plain)
            oj_load_all(strip->v + p.j, x->data, x->desc.dtype, p.first, runs.step, p.count);
        else if (!x->data && x->planes.v && runs.step == 1)
            oj_copy_balls(oj_planes_from(&planes, p.j), oj_planes_from(&x->planes, p.first), p.count);
        else
            for (int64_t k = 0; k < p.count; k++)
                oj_strip_set(strip, p.j + k, oj_read(x, p.first + k * runs.step));
    }
    return extent_of(strip, lanes);
}

OJ_ON_VECTORS static bool has_subnormal(const oj_strip *strip, int64_t count, double tiny) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t j = 0; j < count; j++) sum += fabs(strip->v[j]) < tiny ? fabs(strip->v[j]) : 0;
    return sum > 0;
}

double oj_get_strip(const oj_rounding *how, oj_strip *strip, const oj_balls *x, oj_runs runs,
                    oj_piece piece) {
    const double extent = oj_read_strip(strip, x, runs, piece);
    if (has_subnormal(strip, oj_lanes_for(piece.count), how->tiny))
        for (int64_t j = 0; j < piece.count; j++)
            oj_strip_set(strip, j, oj_flushable(how, oj_strip_at(strip, j)));
    return extent;
}

void oj_put_strip(oj_ref *ref, int result, oj_strip *strip, oj_runs runs, oj_piece piece) {
    if (!oj_wants(ref, result)) return;
    const oj_planes planes = poj_lanes_for(strip);
    oj_outlet *outlet = &ref->outlets[result];
    for (part p = first_part(runs, piece); next_part(&p, runs, piece);) {
        if (p.count < SHORT_RUN || runs.step != 1) {
            for (int64_t k = 0; k < p.count; k++)
                oj_put(ref, result, p.first + k * runs.step, oj_strip_at(strip, p.j + k));
            continue;
        }
        const oj_tile tile = {p.first, 1, p.count, oj_planes_from(&planes, p.j)};
        outlet->put += p.count;
        if (outlet->kept)
            oj_copy_balls(oj_planes_from(&outlet->tile.planes, p.first), tile.planes, p.count);
        else
            ref->sink->tile(ref->sink->context, ref->thread, result, &tile);
    }
}

static inline oj_ball exp_if_narrow(const oj_rounding *how, oj_ball a, double value) {
    return oj_open_if(a.r > OJ_NARROW_EXPONENT || a.v == -INFINITY, oj_narrow_exp(how, a, value));
}

OJ_ON_VECTORS static void exp_from_values(const oj_rounding *given, const oj_strip *from,
                                          const double *values, int64_t count, oj_strip *to) {
    const oj_rounding how = *given;
#pragma omp simd
    for (int64_t j = 0; j < count; j++)
        oj_strip_set(to, j, exp_if_narrow(&how, oj_strip_at(from, j), values[j]));
}

void oj_exp_strip(const oj_rounding *how, oj_strip *from, const double *values, int64_t count, oj_strip *to) {
    if (values)
        exp_from_values(how, from, values, count, to);
    else if (how->storage != OJ_F64)
        oj_vector_exp(&(oj_vectors){how, .length = count, .next = poj_lanes_for(to)}, poj_lanes_for(from));
    else
        fill(to->r, count, NAN);
    if (!oj_any_is_open(poj_lanes_for(to), count)) return;
    for (int64_t j = 0; j < count; j++)
        if (isnan(to->r[j])) oj_strip_set(to, j, oj_exp(how, oj_strip_at(from, j)));
}

OJ_ON_VECTORS static void store_all(const oj_rounding *given, oj_strip *strip, int64_t count) {
    oj_rounding staged = *given;
    staged.declared = OJ_ROUNDS_STAGES;
    OJ_ALONG_STRIP(&staged, extent_of(strip, count), count,
                   oj_strip_set(strip, j, oj_stored(how, oj_strip_at(strip, j))));
}

void oj_store_strip(const oj_rounding *how, oj_strip *strip, int64_t count) {
    store_all(how, strip, count);
}

void oj_add_strip(const oj_rounding *how, oj_sum *sum, const oj_strip *terms, int64_t count) {
    const oj_rounding local = *how;
    oj_sum own = *sum;
    for (int64_t j = 0; j < count; j++) oj_sum_add(&local, &own, oj_strip_at(terms, j));
    *sum = own;
}
