/* From clusters to causes. The smallest hit is shrunk, and the traits that survive are taken for
 * what the bug needs. It then accounts for every hit that has them. The smallest of the rest
 * is shrunk in turn, and so on. */
#include "harness/search/fuzz.h"

#include "base/parallel.h"
#include "base/random.h"
#include "harness/case/write.h"
#include "harness/check/explain.h"
#include "harness/worker/interrupt.h"
#include "reports/wording.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_SHRUNK = 8 };

typedef struct cause {
    oj_shrinker shrinker;
    oj_result *result;
    oj_traits needs;
    oj_set asked, shown; /* by variant: where the shrunk call has been run, and has failed */
} cause;

typedef struct shared {
    oj_fuzzer *f;
    pthread_mutex_t lock;
    size_t next;
    double deadline;
    struct inquiry *inquiries; /* by cluster */
} shared;

typedef struct inquiry {
    const oj_fuzzer *f;
    oj_cluster *cluster;
    double deadline;
    oj_arena arena;
    cause causes[MOST_SHRUNK];
    int count, shrunk;
    oj_error error;
} inquiry;

static bool has_time(const inquiry *q) {
    return !*q->error.text && !oj_interruption() && oj_seconds() < q->deadline;
}

static bool fails_too(inquiry *q, const oj_goal *goal, const oj_draft *s) {
    oj_arena arena = {0};
    oj_settings settings = goal->session->settings;
    settings.terse = settings.unconfirmed = true;
    oj_case c = oj_draft_case(&arena, s);
    bool fails = has_time(q) && oj_goal_check(goal, &c, &settings, &arena, &q->error);
    oj_arena_free(&arena);
    return fails;
}

/* Another variant may be another kernel, with a bug of its own. */
static bool accounts_for(inquiry *q, cause *c, oj_traits traits, const char *variant) {
    if (!oj_has_traits(traits, c->needs)) return false;
    oj_goal goal = c->shrinker.goal;
    const oj_variants *all = oj_pool_variants(&goal.backend->pool, q->cluster->op_search->source.op);
    int position = oj_name_position(all->names, variant);
    if (strcmp(variant, goal.variant) == 0 || position < 0 || position >= OJ_SET_CAPACITY) return true;
    goal.variant = variant;
    if (!oj_set_has(&c->asked, position) && fails_too(q, &goal, &c->shrinker.best))
        oj_set_add(&c->shown, position);
    oj_set_add(&c->asked, position);
    return oj_set_has(&c->shown, position);
}

static cause *find_cause(inquiry *q, oj_traits traits, const char *variant) {
    for (cause *c = q->causes; c < q->causes + q->count; c++)
        if (accounts_for(q, c, traits, variant)) return c;
    return NULL;
}

/* Shrinking keeps the dtype, so one more run tells whether that matters. */
static oj_traits needs_of(inquiry *q, const oj_shrinker *sh, const oj_hit *hit) {
    oj_traits needs = oj_traits_of(&sh->best, sh->goal.probe) & hit->traits;
    oj_draft single = oj_draft_variant(&q->arena, &sh->best);
    if (single.invalid || needs == oj_without_dtype(needs)) return oj_without_dtype(needs);
    oj_draft_convert(&q->arena, &single, OJ_F32);
    return fails_too(q, &sh->goal, &single) ? oj_without_dtype(needs) : needs;
}

/* Tells apart the files of all runs, calls, backends and symptoms. */
static const char *label_of(inquiry *q, const oj_hit *hit) {
    const oj_cluster *cluster = q->cluster;
    uint64_t hash = oj_random(oj_random(cluster->goal.symptom, q->f->source.seed), (uint64_t)hit->number);
    hash = oj_random_key(oj_random_key(hash, cluster->result->backend), hit->variant);
    return oj_format(&q->arena, "%08" PRIx32, (uint32_t)hash);
}

static const char *path_of(inquiry *q, const oj_hit *hit, const char *suffix, int attempt) {
    const oj_result *result = q->cluster->result;
    return oj_format(&q->arena, "%s/%s-%s-%s%s%s.json", q->f->folder, result->op,
                     oj_finding_kind(oj_main_finding(result)), label_of(q, hit), suffix,
                     attempt > 1 ? oj_format(&q->arena, "-%d", attempt) : "");
}

/* An earlier search's file that differs is kept, and the next name is tried. */
static bool is_taken(const char *path) {
    return access(path, F_OK) == 0;
}

static bool write_cause(inquiry *q, const oj_hit *hit, const oj_goal *goal, const oj_draft *s,
                        oj_result *result, oj_case *c) {
    oj_error error;
    *c = oj_draft_case(&q->arena, s);
    c->note =
        oj_format(&q->arena, "%s on %s, from call %" PRId64 " of opjudge fuzz --seed %" PRIu64,
                  oj_finding_kind(oj_main_finding(result)), result->backend, hit->number, q->f->source.seed);
    bool goes_on = oj_make_folder(q->f->folder, &error);
    for (int attempt = 1; goes_on; attempt++) {
        if (oj_write_finding(goal, c, path_of(q, hit, "", attempt), result, &q->arena, &error)) return true;
        goes_on = is_taken(c->path);
    }
    q->error = error;
    return false;
}

/* Null where the finding does not come back. */
static cause *shrink_hit(inquiry *q, const oj_hit *hit) {
    cause *c = &q->causes[q->count], *found = NULL;
    oj_shrinker *sh = &c->shrinker;
    *c = (cause){{q->cluster->goal, q->deadline}};
    sh->goal.variant = hit->variant;
    sh->goal.probe = hit->probe;
    q->shrunk++;
    oj_draft s;
    if (oj_generate(&q->cluster->op_search->source, hit->number, &q->arena, &s, &q->error) &&
        oj_shrink_begin(sh, &s)) {
        oj_shrink(sh);
        c->needs = needs_of(q, sh, hit);
        found = find_cause(q, c->needs, hit->variant);
        if (!found) found = &q->causes[q->count++];
    }
    if (found == c) {
        oj_shrink_finish(sh, oj_fuzz_name(&q->arena, &s.problem, label_of(q, hit)));
        c->result = sh->result;
        c->result->shrunk = !sh->cut_short;
        if (c->result->shrunk) c->result->needs = oj_traits_text(&q->arena, s.problem.op, c->needs);
        write_cause(q, hit, &sh->goal, &sh->best, c->result, &(oj_case){0});
    }
    if (*sh->error.text) q->error = sh->error;
    if (found != c) oj_shrinker_free(sh);
    return found;
}

/* The two files go into one command, since the damage shows only in the second. */
static void write_victim(inquiry *q, const oj_case *culprit, oj_result *result) {
    const oj_cluster *cluster = q->cluster;
    oj_draft s;
    oj_error error;
    if (!oj_generate(&cluster->victim->source, cluster->victim_number, &q->arena, &s, &q->error)) return;
    oj_case c = oj_draft_case(&q->arena, &s);
    oj_write_options options = {.keep_fills = true, .rule = q->f->session->settings.rule};
    bool written;
    int attempt = 0;
    do {
        c.path = path_of(q, &cluster->smallest, "-victim", ++attempt);
        written = oj_case_write(c.path, &c, &options, &error);
    } while (!written && is_taken(c.path));
    if (!written) q->error = error;
    oj_target target = {cluster->goal.backend, .variant = "", .id = result->findings->surfaced_in};
    result->command = oj_session_command(q->f->session, &c, &target, culprit, result->id, &q->arena);
}

/* The smallest hit stands for all. A known failure gets no file. */
static void keep_as_found(inquiry *q) {
    oj_cluster *cluster = q->cluster;
    oj_result *result = cluster->result;
    q->causes[q->count++] = (cause){.result = result};
    result->hits = (int64_t)cluster->count;
    for (oj_finding *f = result->findings; f && q->shrunk && !*q->error.text; f = f->next)
        f->not_reproduced = true;
    oj_draft s;
    oj_case c;
    if (!result->known &&
        oj_generate(&cluster->op_search->source, cluster->smallest.number, &q->arena, &s, &q->error) &&
        write_cause(q, &cluster->smallest, &cluster->goal, &s, result, &c) && cluster->victim)
        write_victim(q, &c, result);
}

static void inquire(inquiry *q) {
    oj_cluster *cluster = q->cluster;
    qsort(cluster->hits, cluster->count, sizeof *cluster->hits, oj_compare_hits);
    bool shrinkable = !cluster->victim && !cluster->result->known;
    int64_t unexplained = 0;
    for (const oj_hit *s = cluster->hits; s < cluster->hits + cluster->count; s++) {
        cause *c = find_cause(q, s->traits, s->variant);
        if (!c && shrinkable && q->shrunk < MOST_SHRUNK && has_time(q)) c = shrink_hit(q, s);
        *(c ? &c->result->hits : &unexplained) += 1;
    }
    if (q->count)
        q->causes[0].result->hits += unexplained;
    else
        keep_as_found(q);
}

/* Each cluster may take twice its even share of the time that is left, since most need far less. */
static void *work(void *argument) {
    shared *s = argument;
    const oj_fuzzer *f = s->f;
    for (;;) {
        pthread_mutex_lock(&s->lock);
        size_t i = s->next++;
        pthread_mutex_unlock(&s->lock);
        if (i >= f->cluster_count) return NULL;
        double now = oj_seconds(),
               share = 2.0 * f->session->settings.limits.jobs / (double)(f->cluster_count - i);
        s->inquiries[i] = (inquiry){f, &f->clusters[i], now + (s->deadline - now) * fmin(share, 1)};
        inquire(&s->inquiries[i]);
    }
}

/* The worst first, and known ones last. */
static int compare_clusters(const void *left, const void *right) {
    const oj_cluster *a = left, *b = right;
    const oj_result *x = a->result, *y = b->result;
    if (x->known != y->known) return x->known ? 1 : -1;
    oj_verdict worst[] = {oj_main_finding(x)->verdict, oj_main_finding(y)->verdict};
    if (worst[0] != worst[1]) return worst[0] > worst[1] ? -1 : 1;
    if (a->op_search != b->op_search) return a->op_search < b->op_search ? -1 : 1;
    if (a->goal.backend != b->goal.backend) return a->goal.backend < b->goal.backend ? -1 : 1;
    return oj_compare_hits(&a->smallest, &b->smallest);
}

static void add_counts(const oj_fuzzer *f, oj_report *report) {
    size_t backends = f->session->backend_count;
    report->searched = OJ_NEW(&report->arena, oj_search_record, (size_t)f->search_count * backends);
    for (const oj_op_search *op_search = f->searches; op_search < f->searches + f->search_count; op_search++)
        for (size_t i = 0; i < backends; i++)
            if (op_search->stats[i].counts.checks)
                report->searched[report->searched_count++] = op_search->stats[i].counts;
}

bool oj_fuzz_conclude(oj_fuzzer *f, oj_report *report, oj_error *error) {
    add_counts(f, report);
    if (!f->cluster_count) return true;
    qsort(f->clusters, f->cluster_count, sizeof *f->clusters, compare_clusters);
    shared s = {f, PTHREAD_MUTEX_INITIALIZER, 0, oj_seconds() + f->shrink_seconds,
                OJ_NEW(&f->arena, inquiry, f->cluster_count)};
    oj_on_threads((int)oj_min(f->session->settings.limits.jobs, (int64_t)f->cluster_count), work, &s);

    bool ok = true;
    report->results = OJ_NEW(&report->arena, oj_result, f->cluster_count * MOST_SHRUNK);
    for (inquiry *q = s.inquiries; q < s.inquiries + f->cluster_count; q++) {
        if (*q->error.text && ok) ok = oj_fail(error, "%s", q->error.text);
        for (cause *c = q->causes; c < q->causes + q->count; c++) {
            report->results[report->result_count++] = *c->result;
            oj_keep_records(f, &c->shrinker.arena);
            oj_shrinker_free(&c->shrinker);
        }
        oj_keep_records(f, &q->arena);
    }
    return oj_interruption() ? oj_fail(error, "interrupted") : ok;
}
