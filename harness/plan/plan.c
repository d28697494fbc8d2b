#include "harness/plan/plan.h"

#include "base/memory.h"
#include "base/random.h"
#include "harness/case/source.h"
#include "harness/plan/shard.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct planner {
    oj_plan *plan;
    const oj_selection *selection;
    const char *id_globs[2]; /* over "ID@", or null: what the filter asks of the part before the backend */
    size_t capacity;
    oj_error *error;
} planner;

/* The backend's name is not known yet, only that it has none of the punctuation of an id. So it starts
 * after the filter's last "@", or within a "*" that no such punctuation follows. */
static void split_filter(planner *p, const char *filter) {
    const char *tail = filter + strlen(filter);
    while (tail > filter && !strchr("@[]=,", tail[-1])) tail--;
    const char *star = strchr(tail, '*');
    if (tail > filter && tail[-1] == '@')
        p->id_globs[0] = oj_format(&p->plan->arena, "%.*s", (int)(tail - filter), filter);
    if (star) p->id_globs[1] = oj_format(&p->plan->arena, "%.*s", (int)(star + 1 - filter), filter);
}

bool oj_filter_takes_case(const char *filter, const oj_case *c, oj_arena *scratch) {
    if (strchr(filter, '@')) return false; /* it asks for a backend, though a name may have an "@" too */
    return oj_glob_matches(filter, c->name) ||
           oj_glob_matches(filter, oj_format(scratch, "%s%s", c->name, c->combination));
}

static bool may_match(const planner *p, const oj_case *c, const char *id, oj_arena *scratch) {
    const char *filter = p->selection->filter;
    if (!filter || oj_filter_takes_case(filter, c, scratch)) return true;
    const char *head = oj_format(scratch, "%s@", id);
    for (int i = 0; i < OJ_LENGTH(p->id_globs); i++)
        if (p->id_globs[i] && oj_glob_matches(p->id_globs[i], head)) return true;
    for (int i = 0; i < c->observation_count; i++) /* a label may have any punctuation */
        if (oj_glob_matches(filter, oj_format(scratch, "%sobserved:%s", head, c->observations[i].label)))
            return true;
    return false;
}

static bool add_item(planner *p, const oj_source *source, int64_t combination, const oj_case *c,
                     oj_arena *scratch) {
    oj_plan *plan = p->plan;
    const char *id = oj_format(scratch, "%s%s", c->name, c->combination);
    if (!may_match(p, c, id, scratch)) return true;
    if (p->selection->has_checks && !p->selection->has_checks(p->selection->context, c, scratch)) return true;
    size_t memory = oj_case_memory(c), budget = p->selection->memory;
    if (budget > 0 && memory > budget)
        return oj_fail(p->error, "%s:%d:%d: case %s needs about %s of memory, and the budget is %s; %s",
                       source->place.path, source->place.line, source->place.column, oj_quoted(id).text,
                       oj_bytes_text(memory).text, oj_bytes_text(budget).text,
                       c->large ? "raise it with --memory"
                                : "raise it with --memory, or tag the case \"large\"");
    plan->items = oj_grow(plan->items, plan->count, &p->capacity, sizeof *plan->items);
    plan->items[plan->count++] = (oj_item){source,
                                           combination,
                                           oj_copy_text(&plan->arena, id),
                                           oj_is_program(source) ? NULL : source->steps[0].op,
                                           oj_case_cost(c),
                                           memory};
    plan->fingerprint += oj_random_key(c->seed, id); /* a sum, which the order of the paths does not change */
    return true;
}

static bool is_left_out(const oj_source *source, const oj_selection *selection) {
    return source->header.large && !selection->large;
}

/* A case that is left out is still resolved, so that its mistakes show in every run. */
static bool add_source(planner *p, const oj_source *source) {
    bool is_wanted = !is_left_out(source, p->selection), ok = true;
    int64_t forbidden = 0;
    oj_error first_reason;
    for (int64_t combination = 0; combination < source->combinations && ok; combination++) {
        oj_arena scratch = {0};
        oj_case c;
        oj_resolution resolution = oj_resolve(source, combination, &scratch, &c, p->error);
        if (resolution == OJ_FORBIDDEN && forbidden++ == 0) first_reason = *p->error;
        ok = resolution == OJ_RESOLVED ? !is_wanted || add_item(p, source, combination, &c, &scratch)
                                       : resolution == OJ_FORBIDDEN;
        oj_arena_free(&scratch);
    }
    p->plan->large_cases += !is_wanted;
    p->plan->forbidden += is_wanted ? forbidden : 0;
    if (!ok || forbidden < source->combinations) return ok;
    if (forbidden == 1) return oj_fail(p->error, "%s", first_reason.text);
    return oj_fail(p->error, "%s; none of the %" PRId64 " combinations is valid", first_reason.text,
                   forbidden);
}

static bool check_total(const oj_suite *suite, oj_error *error) {
    int64_t total = 0;
    for (size_t i = 0; i < suite->count; i++) total += suite->sources[i]->combinations;
    return total <= OJ_MAX_CHECKS ||
           oj_fail(error,
                   "the cases have %" PRId64 " combinations, and a run may have at most %d checks; "
                   "give fewer files to each run",
                   total, OJ_MAX_CHECKS);
}

static int by_text(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void collect_labels(oj_plan *plan) {
    size_t capacity = 0, count = 0;
    for (size_t i = 0; i < plan->count; i++) {
        const oj_source *source = plan->items[i].source;
        for (int k = 0; k < source->observed_count && (i == 0 || source != plan->items[i - 1].source); k++) {
            plan->labels = oj_grow(plan->labels, count, &capacity, sizeof *plan->labels);
            plan->labels[count++] = source->observed[k].label;
        }
    }
    if (count > 0) qsort(plan->labels, count, sizeof *plan->labels, by_text);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || strcmp(plan->labels[i], plan->labels[plan->label_count - 1]) != 0)
            plan->labels[plan->label_count++] = plan->labels[i];
}

static int by_id(const void *a, const void *b) {
    return strcmp(((const oj_item *)a)->id, ((const oj_item *)b)->id);
}

/* Names differ, so two ids can be equal only where a name has a part like a combination: "a[N=1]". */
static bool check_ids_differ(const oj_plan *plan, oj_error *error) {
    bool may_collide = false;
    for (size_t i = 0; i < plan->count; i++)
        may_collide |= strchr(plan->items[i].source->header.name, '[') != NULL;
    if (!may_collide) return true;
    oj_arena scratch = {0};
    oj_item *sorted =
        memcpy(OJ_NEW(&scratch, oj_item, plan->count), plan->items, plan->count * sizeof *sorted);
    qsort(sorted, plan->count, sizeof *sorted, by_id);
    bool ok = true;
    for (size_t i = 1; i < plan->count && ok; i++) {
        oj_place one = sorted[i].source->place, other = sorted[i - 1].source->place;
        ok =
            by_id(&sorted[i - 1], &sorted[i]) != 0 ||
            oj_fail(error, "%s:%d:%d: the case at %s:%d:%d gives the id %s too; rename one", one.path,
                    one.line, one.column, other.path, other.line, other.column, oj_quoted(sorted[i].id).text);
    }
    oj_arena_free(&scratch);
    return ok;
}

bool oj_plan_make(oj_plan *plan, const oj_suite *suite, const oj_selection *selection, oj_error *error) {
    *plan = (oj_plan){0};
    oj_error cause; /* forbidden combinations leave messages too */
    planner p = {plan, selection, .error = &cause};
    if (!check_total(suite, error)) return false;
    if (selection->filter) split_filter(&p, selection->filter);
    bool ok = true;
    for (size_t i = 0; i < suite->count && ok; i++) ok = add_source(&p, suite->sources[i]);
    if (!ok || !check_ids_differ(plan, &cause)) {
        oj_plan_free(plan);
        *error = cause;
        return false;
    }
    plan->count_in_all_shards = plan->count;
    collect_labels(plan);
    if (selection->shard_count > 1)
        plan->count = oj_keep_shard(plan->items, plan->count, selection->shard, selection->shard_count);
    return true;
}

void oj_plan_free(oj_plan *plan) {
    free(plan->items);
    free(plan->labels);
    oj_arena_free(&plan->arena);
    *plan = (oj_plan){0};
}
