#include "harness/search/fuzz.h"

#include "reports/wording.h"

#include <stdlib.h>

void oj_on_threads(int count, void *(*work)(void *), void *argument) {
    oj_arena arena = {0};
    pthread_t *threads = OJ_NEW(&arena, pthread_t, count);
    int started = 0;
    while (started < count - 1 && pthread_create(&threads[started], NULL, work, argument) == 0) started++;
    work(argument);
    while (started > 0) pthread_join(threads[--started], NULL);
    oj_arena_free(&arena);
}

void oj_keep_records(oj_fuzzer *f, oj_arena *arena) {
    f->records = oj_grow(f->records, f->record_count, &f->record_capacity, sizeof *arena);
    f->records[f->record_count++] = *arena;
    *arena = (oj_arena){0};
}

int oj_compare_hits(const void *left, const void *right) {
    const oj_hit *a = left, *b = right;
    if (a->elements != b->elements) return a->elements < b->elements ? -1 : 1;
    if (a->number != b->number) return a->number < b->number ? -1 : 1;
    return strcmp(a->variant, b->variant);
}

/* A known failure must not hide an unknown one that looks like it. */
static oj_cluster *find_cluster(oj_fuzzer *f, const oj_op_search *op_search, const oj_goal *goal,
                                const oj_finding *finding) {
    for (size_t i = 0; i < f->cluster_count; i++) {
        oj_cluster *c = &f->clusters[i];
        const oj_finding *theirs = oj_main_finding(c->result);
        if (c->op_search == op_search && c->goal.backend == goal->backend &&
            c->goal.symptom == goal->symptom && theirs->known_reason == finding->known_reason &&
            !theirs->surfaced_in == !finding->surfaced_in)
            return c;
    }
    f->clusters = oj_grow(f->clusters, f->cluster_count, &f->cluster_capacity, sizeof *f->clusters);
    f->clusters[f->cluster_count] = (oj_cluster){op_search};
    return &f->clusters[f->cluster_count++];
}

oj_cluster *oj_add_hit(oj_fuzzer *f, const oj_op_search *op_search, int64_t number, const oj_draft *s,
                       oj_result *result) {
    const oj_finding *finding = oj_main_finding(result);
    oj_goal goal = oj_goal_of(f->session, result, finding);
    oj_cluster *c = find_cluster(f, op_search, &goal, finding);
    oj_hit hit = {number, oj_problem_elements(&s->problem), oj_traits_of(s, finding->probe), goal.variant,
                  finding->probe};
    c->hits = oj_grow(c->hits, c->count, &c->capacity, sizeof hit);
    c->hits[c->count++] = hit;
    if (c->result && oj_compare_hits(&c->smallest, &hit) <= 0) return NULL;
    c->smallest = hit;
    c->goal = goal;
    c->result = result;
    return c;
}

void oj_fuzzer_free(oj_fuzzer *f) {
    for (size_t i = 0; i < f->cluster_count; i++) free(f->clusters[i].hits);
    for (size_t i = 0; i < f->record_count; i++) oj_arena_free(&f->records[i]);
    free(f->clusters);
    free(f->records);
    oj_arena_free(&f->arena);
}
