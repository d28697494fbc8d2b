/* Opens a session's backends, and works out which checks a case calls for on them. */
#include "harness/check/session.h"

#include "harness/plan/plan.h"

bool oj_parse_probes(const char *const *words, size_t count, unsigned *probes, oj_error *error) {
    *probes = count ? 0 : OJ_ALL_PROBES;
    for (size_t i = 0; i < count; i++) {
        int probe = oj_name_position(oj_probe_names, words[i]);
        bool all = strcmp(words[i], "all") == 0;
        if ((all || probe == OJ_NO_PROBE) && count > 1)
            return oj_fail(error, "--probes %s cannot stand beside other probes", words[i]);
        if (probe < 0 && !all)
            return oj_fail(
                error,
                "there is no probe \"%s\"; expected all, none, or some of grads, layout, align, repeat, "
                "exact, adjoint, stream and values",
                words[i]);
        *probes |= all ? OJ_ALL_PROBES : OJ_BIT(probe) & ~OJ_BIT(OJ_NO_PROBE);
    }
    return true;
}

static void append(const char **list, const char *word) {
    while (*list) list++;
    *list = word;
}

static bool names_observed(const char *name) {
    size_t length = strlen(OJ_OBSERVED);
    return strncmp(name, OJ_OBSERVED, length) == 0 && (!name[length] || name[length] == ':');
}

/* A backend that is named twice, with two variants, has one pool. */
static void begin_backend(oj_session *s, const char *name, size_t most) {
    oj_error error;
    oj_backend_spec spec;
    if (s->spec)
        spec = *s->spec;
    else
        oj_backend_spec_parse(&s->arena, name, &spec, &error);
    oj_session_backend *b = s->backends, *end = s->backends + s->backend_count;
    while (b < end && strcmp(b->pool.spec.name, spec.name) != 0) b++;
    if (b == end) {
        s->backend_count++;
        b->variants = OJ_NEW(&s->arena, const char *, most + 1);
        if (!(s->spec ? oj_pool_begin_with(&b->pool, &spec, &s->settings.limits, &error)
                      : oj_pool_begin(&b->pool, name, &s->settings.limits, &error)))
            b->not_run = oj_copy_text(&s->arena, error.text);
    }
    if (!spec.variant) b->variants = NULL;
    if (b->variants) append(b->variants, spec.variant);
}

static bool has_variant(const oj_pool *pool, const char *name) {
    for (int op = 0; op < pool->listed_count; op++)
        for (const char **own = pool->variants[op].names; *own; own++)
            if (*name && oj_glob_matches(name, *own)) return true;
    return strcmp(name, "default") == 0;
}

static bool check_backend(const oj_session *s, const oj_session_backend *b, oj_error *error) {
    const oj_pool *pool = &b->pool;
    if (b->not_run)
        return !(s->named || pool->is_broken) ||
               oj_fail(error, "backend %s cannot start: %s", pool->spec.name, b->not_run);
    for (const char **variant = b->variants; variant && *variant; variant++)
        if (!has_variant(pool, *variant))
            return oj_fail(error, "backend %s has no variant \"%s\" here; see `opjudge list backends`",
                           pool->spec.name, *variant);
    if (names_observed(pool->profile.name))
        return oj_fail(error, "backend %s calls itself %s, which is the name of recorded results",
                       pool->spec.name, pool->profile.name);
    for (const oj_session_backend *other = s->backends; other < b; other++)
        if (!other->not_run && strcmp(other->pool.profile.name, pool->profile.name) == 0)
            return oj_fail(error, "backends %s and %s both call themselves %s", other->pool.spec.name,
                           pool->spec.name, pool->profile.name);
    return true;
}

bool oj_session_open(oj_session *s, const char *const *names, size_t count, oj_error *error) {
    s->named = count > 0;
    if (!s->named)
        for (names = oj_builtin_backends(&s->arena); names[count];) count++;
    s->backends = OJ_NEW(&s->arena, oj_session_backend, count);
    s->labels = OJ_NEW(&s->arena, const char *, count + 2);
    if (!s->named) append(s->labels, "*");
    for (size_t i = 0; i < count; i++) {
        if (names_observed(names[i]))
            append(s->labels, strchr(names[i], ':') ? names[i] : "*");
        else
            begin_backend(s, names[i], count);
    }
    for (size_t i = 0; i < s->backend_count; i++) {
        oj_session_backend *b = &s->backends[i];
        if (!b->not_run && !oj_pool_await(&b->pool, error)) b->not_run = oj_copy_text(&s->arena, error->text);
        b->confirmed = oj_alloc(&s->arena, sizeof *b->confirmed * (size_t)b->pool.listed_count);
        if (!check_backend(s, b, error)) return false;
    }
    error->text[0] = '\0';
    return true;
}

void oj_session_close(oj_session *s) {
    for (size_t i = 0; i < s->backend_count; i++) oj_pool_close(&s->backends[i].pool);
    oj_arena_free(&s->arena);
}

typedef struct target_list {
    const oj_session *session;
    const oj_case *c;
    oj_arena *arena;
    oj_target *items;
    size_t count, capacity;
} target_list;

static void add_target(target_list *list, oj_target target) {
    target.id = oj_format(list->arena, "%s%s@%s%s%s", list->c->name, list->c->combination, target.name,
                          *target.variant ? "/" : "", target.variant);
    bool wanted = list->session->filter_count == 0;
    for (size_t i = 0; i < list->session->filter_count && !wanted; i++) {
        const char *filter = list->session->filters[i];
        wanted = oj_id_matches(filter, target.id, target.variant) ||
                 oj_filter_takes_case(filter, list->c, list->arena);
    }
    for (size_t i = 0; i < list->count; i++) wanted = wanted && strcmp(list->items[i].id, target.id) != 0;
    if (!wanted) return;
    if (list->count == list->capacity) {
        oj_target *grown = OJ_NEW(list->arena, oj_target, list->capacity = 4 * list->count + 4);
        if (list->count) memcpy(grown, list->items, list->count * sizeof *grown);
        list->items = grown;
    }
    list->items[list->count++] = target;
}

static int steps_with_variant(const oj_pool *pool, const oj_case *c, const char *name) {
    int count = 0;
    for (int s = 0; s < c->step_count; s++)
        count += oj_name_position(oj_pool_variants(pool, c->steps[s].problem.op)->names, name) >= 0;
    return count;
}

static bool is_asked_for(const oj_session_backend *b, const char *variant) {
    for (const char **asked = b->variants; *asked; asked++)
        if (oj_glob_matches(*asked, variant)) return true;
    return false;
}

bool oj_is_on_request(const oj_pool *pool, const char *variant) {
    for (const oj_variants *v = pool->variants; v < pool->variants + pool->listed_count; v++)
        if (oj_name_position(v->names, variant) >= v->usual_count) return true;
    return false;
}

bool oj_runs_variant(const oj_session_backend *b, const char *variant) {
    return b->variants ? is_asked_for(b, variant) : !oj_is_on_request(&b->pool, variant);
}

/* A program has the variants that all its steps have, or else runs once, each step by default. */
static void add_variants(target_list *list, oj_session_backend *b) {
    const oj_case *c = list->c;
    const oj_pool *pool = &b->pool;
    oj_target target = {.backend = b, .name = pool->profile.name};
    const oj_variants *own = oj_pool_variants(pool, c->steps[0].problem.op);
    const char **names = own->names;
    const char *usual = steps_with_variant(pool, c, names[0]) == c->step_count ? names[0] : "";
    for (const char **asked = b->variants; asked && *asked; asked++) {
        target.variant = strcmp(*asked, "default") == 0 ? usual : *asked;
        if (target.variant == usual || steps_with_variant(pool, c, target.variant)) add_target(list, target);
    }
    /* What no name has brought: the usual variants, or those that a pattern matches. */
    for (int i = 0; i < (b->variants ? own->count : own->usual_count); i++) {
        target.variant = i == 0 ? usual : names[i];
        if (b->variants &&
            (oj_name_position(b->variants, names[i]) >= 0 || !is_asked_for(b, target.variant) ||
             (i == 0 && oj_name_position(b->variants, "default") >= 0)))
            continue;
        if (i == 0 || steps_with_variant(pool, c, names[i]) == c->step_count) add_target(list, target);
    }
}

oj_target *oj_session_targets(const oj_session *s, const oj_case *c, oj_arena *arena, size_t *count) {
    target_list list = {s, c, arena};
    for (size_t i = 0; i < s->backend_count; i++)
        if (!s->backends[i].not_run) add_variants(&list, &s->backends[i]);
    for (int i = 0; i < c->observation_count; i++) {
        const char *name = oj_format(arena, OJ_OBSERVED ":%s", c->observations[i].label);
        for (const char **glob = s->labels; *glob; glob++)
            if (oj_glob_matches(*glob, name))
                add_target(&list,
                           (oj_target){.observation = &c->observations[i], .name = name, .variant = ""});
    }
    *count = list.count;
    return list.items;
}
