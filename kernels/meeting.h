/* One place of scatter_reduce, in either phase. It goes through the place's list, and computes in double. */
#ifndef OJ_KERNELS_MEETING_H
#define OJ_KERNELS_MEETING_H

#include "kernels/place.h"

/* A member is an entry of a list, or this for x's own value, which comes first. */
enum { OJ_SELF = -1 };

#define OJ_EACH_MEMBER(member, m, place)                                                          \
    for (int64_t member = (m)->includes_self || !(m)->first[place] ? OJ_SELF : (m)->first[place]; \
         (member) != 0; (member) = (member) == OJ_SELF ? (m)->first[place] : (m)->next[(member)-1])

OJ_PORTABLE double oj_meeting_load(const oj_meetings *m, const void *tensor, int64_t i) {
    return m->dtype == OJ_F64 ? ((const double *)tensor)[i] : (double)((const float *)tensor)[i];
}

OJ_PORTABLE void oj_meeting_store(const oj_meetings *m, void *tensor, int64_t i, double value) {
    if (tensor && m->dtype == OJ_F64) ((double *)tensor)[i] = value;
    if (tensor && m->dtype != OJ_F64) ((float *)tensor)[i] = (float)value;
}

OJ_PORTABLE double oj_member_value(const oj_meetings *m, int64_t place, int64_t member) {
    return member == OJ_SELF ? oj_meeting_load(m, m->x, place) : oj_meeting_load(m, m->src, member - 1);
}

OJ_PORTABLE void oj_meet_integers(const oj_meetings *m, int64_t place) {
    int64_t total = 0, count = 0;
    OJ_EACH_MEMBER(member, m, place) {
        const int64_t v =
            member == OJ_SELF ? ((const int64_t *)m->x)[place] : ((const int64_t *)m->src)[member - 1];
        if (count++ == 0 || (m->combination == OJ_BY_AMAX && v > total) ||
            (m->combination == OJ_BY_AMIN && v < total))
            total = v;
        else if (m->combination < OJ_BY_AMAX)
            total = (int64_t)(m->combination == OJ_BY_PROD ? (uint64_t)total * (uint64_t)v
                                                           : (uint64_t)total + (uint64_t)v);
    }
    if (m->combination == OJ_BY_MEAN && count > 1) total = total / count - (total % count < 0);
    ((int64_t *)m->y)[place] = total;
}

typedef struct oj_outcome {
    double value, count;
    double nonzero; /* for a product: that of the factors which are not 0 */
    double special; /* how many are 0; for an extreme, how many tie */
} oj_outcome;

OJ_PORTABLE oj_outcome oj_outcome_of(const oj_meetings *m, int64_t place) {
    oj_outcome o = {0, 0, 1, 0};
    OJ_EACH_MEMBER(member, m, place) {
        const double v = oj_member_value(m, place, member);
        const bool first = o.count++ == 0;
        if (m->combination == OJ_BY_PROD) {
            o.value = first ? v : o.value * v;
            o.nonzero *= v == 0 ? 1 : v;
            o.special += v == 0;
        } else if (m->combination < OJ_BY_AMAX) {
            o.value = first ? v : o.value + v;
        } else if (first || isnan(v) || (m->combination == OJ_BY_AMAX ? v > o.value : v < o.value)) {
            o.value = v;
            o.special = 1;
        } else {
            o.special += v == o.value;
        }
    }
    return o;
}

OJ_PORTABLE double oj_member_gradient(oj_combination combination, oj_outcome o, double v, double upstream) {
    switch (combination) {
    case OJ_BY_SUM: return upstream;
    case OJ_BY_MEAN: return upstream / o.count;
    case OJ_BY_PROD: return upstream * (o.special > (v == 0) ? 0 : v == 0 ? o.nonzero : o.nonzero / v);
    default: return v == o.value ? upstream / o.special : 0;
    }
}

OJ_PORTABLE void oj_meet(const oj_meetings *m, int64_t place) {
    if (m->dtype == OJ_I64) {
        oj_meet_integers(m, place);
        return;
    }
    const oj_outcome o = oj_outcome_of(m, place);
    oj_meeting_store(m, m->y, place, m->combination == OJ_BY_MEAN ? o.value / o.count : o.value);
    if (m->y) return;
    const double upstream = oj_meeting_load(m, m->grad_y, place);
    oj_meeting_store(m, m->grad_x, place, 0);
    OJ_EACH_MEMBER(member, m, place)
    oj_meeting_store(m, member == OJ_SELF ? m->grad_x : m->grad_src, member == OJ_SELF ? place : member - 1,
                     oj_member_gradient(m->combination, o, oj_member_value(m, place, member), upstream));
}

#endif
