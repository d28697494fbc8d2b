#include "judge/difference.h"

#include "base/parallel.h"
#include "judge/survey.h"

#include <pthread.h>

static bool differ(double a, double b) {
    return a != b && !(isnan(a) && isnan(b));
}

typedef struct comparison {
    const oj_array *a, *b;
    oj_disagreement total;
    pthread_mutex_t lock;
} comparison;

static void compare_range(void *context, int thread, int64_t begin, int64_t end) {
    (void)thread;
    comparison *c = context;
    size_t bytes = oj_dtypes[c->a->desc.dtype].bytes, at = (size_t)begin * bytes;
    if (c->a->desc.dtype == c->b->desc.dtype &&
        memcmp((char *)c->a->data + at, (char *)c->b->data + at, (size_t)(end - begin) * bytes) == 0)
        return;
    bool are_long = c->a->desc.dtype == OJ_I64 && c->b->desc.dtype == OJ_I64; /* for a double */
    oj_disagreement d = {0};
    for (int64_t i = end - 1; i >= begin; i--) {
        double x = oj_at(c->a, i), y = oj_at(c->b, i), gap = fabs(x - y);
        bool differs = differ(x, y) || (are_long && ((int64_t *)c->a->data)[i] != ((int64_t *)c->b->data)[i]);
        d.count += differs;
        d.first = differs ? i : d.first;
        if (!(gap <= d.largest) && differs) d.largest = isnan(gap) ? INFINITY : gap;
    }
    if (!d.count) return;
    pthread_mutex_lock(&c->lock);
    c->total = (oj_disagreement){c->total.count + d.count, oj_min(c->total.first, d.first),
                                 fmax(c->total.largest, d.largest)};
    pthread_mutex_unlock(&c->lock);
}

oj_disagreement oj_compare(const oj_array *a, const oj_array *b) {
    comparison c = {a, b, {.first = INT64_MAX}, PTHREAD_MUTEX_INITIALIZER};
    oj_parallel_for(oj_count(&a->desc), (double)oj_count(&a->desc), compare_range, &c);
    return c.total;
}

/* Counts the differing elements that may have any value. */
static bool count_unspecified(oj_oracle *oracle, const oj_outcome *own, const oj_array *other, int result,
                              int64_t *count, oj_error *error) {
    const oj_array *got = &own->got[result];
    if (!own->judgements[result].unspecified || oj_count(&got->desc) > OJ_MOST_SURVEYED) return true;
    oj_arena scratch = {0};
    oj_survey survey;
    oj_answers answers = {.got = own->got, .arithmetic = own->arithmetic};
    bool ok =
        oj_survey_make(&survey, NULL, &scratch, oracle, &answers, result, &own->judgements[result], error);
    for (int64_t i = 0; ok && i < oj_count(&got->desc); i++)
        *count += isinf(oj_at(&survey.radius, i)) && differ(oj_at(got, i), oj_at(other, i));
    oj_arena_free(&scratch);
    return ok;
}

static const char *blame(oj_arena *records, const oj_outcome *own, const oj_outcome *other, int result) {
    oj_verdict mine = own->judgements[result].verdict, theirs = other->judgements[result].verdict;
    if (mine == OJ_PASS && theirs == OJ_PASS) return NULL;
    if (mine == theirs) return mine == OJ_IMPRECISE ? "both are imprecise" : "both are wrong";
    return oj_format(records, "%s is %s", mine > theirs ? own->backend : other->backend,
                     (mine > theirs ? mine : theirs) == OJ_IMPRECISE ? "imprecise" : "wrong");
}

bool oj_compare_outcomes(oj_difference **list, oj_arena *records, oj_oracle *oracle, const oj_outcome *own,
                         const oj_outcome *other, oj_error *error) {
    oj_difference **end = list;
    while (*end) end = &(*end)->next;
    for (int i = 0; i < oj_result_count(oracle->p->op); i++) {
        if (!own->got[i].data || !other->got[i].data) continue;
        oj_disagreement d = oj_compare(&own->got[i], &other->got[i]);
        if (!d.count) continue;
        const char *conclusion = blame(records, own, other, i);
        int64_t unspecified = 0;
        if (!conclusion && !count_unspecified(oracle, own, &other->got[i], i, &unspecified, error))
            return false;
        bool at_jumps = own->judgements[i].at_jumps || other->judgements[i].at_jumps;
        if (!conclusion)
            conclusion = unspecified == d.count ? "the result is unspecified there"
                         : unspecified          ? "both are within rounding where the result is specified"
                         : !oj_is_floating(own->got[i].desc.dtype) ? "both are right: a tie allows either"
                         : at_jumps ? "both are within rounding, which at a tie or a jump allows either side"
                                    : "both are within rounding";
        *end = OJ_NEW(records, oj_difference, 1);
        **end = (oj_difference){.other = other->backend,
                                .tensor = oj_result_name(records, oracle->p->op, i),
                                .count = d.count,
                                .largest = d.largest,
                                .conclusion = conclusion};
        end = &(*end)->next;
    }
    return true;
}
