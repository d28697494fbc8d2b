/* Moves on a call's integers: the inputs' axes and the integer attributes. The operator's rule ties
 * them together in ways that only oj_infer knows, so a move changes one of them, and then searches
 * for the fewest others that must follow. */
#include "harness/search/moves.h"
#include "ops/definition.h"

#include <stdlib.h>

enum {
    MOST_SLOTS = 192, /* enough for any primitive; the rest of a definition's follow its named sizes */
    MOST_PARTNERS = 12,
    MOST_FOLLOWING = 5, /* or else all */
    SOLUTIONS_TRIED = 2,
    CHEAP_SIZE = 1025,
};

/* Pointers into one problem, in an order that depends only on its ranks and the lengths of its lists. */
typedef struct slots {
    int64_t *at[MOST_SLOTS];
    int count, axes; /* the axes come first */
} slots;

static slots slots_of(oj_problem *p) {
    slots s = {0};
    for (oj_desc *in = p->in; in < p->in + p->op->input_count; in++)
        for (int axis = 0; in->present && axis < in->rank && s.count < MOST_SLOTS; axis++)
            s.at[s.count++] = &in->shape[axis];
    s.axes = s.count;
    for (oj_attr *attr = p->attrs; attr < p->attrs + p->op->attr_count; attr++)
        for (int k = 0; attr->is_set && k < attr->count && s.count < MOST_SLOTS; k++)
            if (attr->kind == OJ_ATTR_INT || attr->kind == OJ_ATTR_INTS) s.at[s.count++] = &attr->ints[k];
    return s;
}

static int64_t value_of(oj_shrinker *sh, int slot) {
    return *slots_of(&sh->best.problem).at[slot];
}

/* How another integer follows one that goes from `from` to `to`. */
typedef enum tie {
    EQUAL,    /* an axis that two tensors share */
    MULTIPLE, /* channels and groups */
    BOUNDED,  /* k and the length of a line; a window and its plane */
    TIE_COUNT
} tie;

static int64_t follower(tie how, int64_t value, int64_t from, int64_t to) {
    if (how == EQUAL) return value == from ? to : value;
    if (how == MULTIPLE) return from > 1 && value % from == 0 && to < from ? value / from * to : value;
    return to >= 0 && to < from && llabs(value) > to ? (value < 0 ? 0 : to) : value;
}

/* Sets the slot, and the fewest others that make the problem admissible. Passes over the first
 * `skipped` ways to do so. */
static bool solve(oj_shrinker *sh, oj_problem *p, int slot, int64_t to, tie how, int skipped) {
    slots s = slots_of(p);
    int64_t from = *s.at[slot], old[MOST_PARTNERS], *partners[MOST_PARTNERS];
    int count = 0;
    for (int i = 0; i < s.count && count < MOST_PARTNERS; i++) {
        if (i == slot || follower(how, *s.at[i], from, to) == *s.at[i]) continue;
        partners[count] = s.at[i];
        old[count++] = *s.at[i];
    }
    *s.at[slot] = to;
    for (int size = 0; size <= count; size++)
        for (unsigned set = 0; set < OJ_BIT(count) && (size <= MOST_FOLLOWING || size == count); set++) {
            if (__builtin_popcount(set) != size) continue;
            for (int i = 0; i < count; i++)
                *partners[i] = set & OJ_BIT(i) ? follower(how, old[i], from, to) : old[i];
            if (oj_admits(sh, p) && skipped-- == 0) return true;
        }
    return false;
}

/* A definition says itself which axes go together. */
static bool attempt_named(oj_shrinker *sh, int slot, int64_t to) {
    oj_problem *p = oj_edit_problem(sh);
    int input = 0;
    for (; input < p->op->input_count && slot >= p->in[input].rank; input++) slot -= p->in[input].rank;
    return input < p->op->input_count && oj_resize_named(p, input, slot, to) && oj_attempt_problem(sh, p);
}

/* Looser ties are tried only where the closer ones admit nothing. */
static bool attempt_value(oj_shrinker *sh, int slot, int64_t to) {
    if (attempt_named(sh, slot, to)) return true;
    bool solved = false;
    for (tie how = EQUAL; how < TIE_COUNT && !solved && !sh->cut_short; how++)
        for (int skipped = 0; skipped < SOLUTIONS_TRIED; skipped++) {
            oj_problem *p = oj_edit_problem(sh);
            if (!solve(sh, p, slot, to, how, skipped)) break;
            solved = true;
            if (oj_attempt_problem(sh, p)) return true;
        }
    return false;
}

/* The sizes at which kernels change their ways: 1, 2, 3, 4, 5, 9, 17, 33... */
static int64_t next_edge(int64_t size) {
    return size < 5 ? size + 1 : 2 * size - 1;
}

/* Goes up from the bottom, where calls are cheap. A large size is taken for a threshold, which
 * saves the climb, if it is an edge and the size before it passes. */
static bool lower(oj_shrinker *sh, int slot, int64_t least) {
    int64_t start = llabs(value_of(sh, slot)), sign = value_of(sh, slot) < 0 ? -1 : 1;
    for (int64_t size = least; size < start; size = next_edge(size)) {
        if (attempt_value(sh, slot, sign * size)) return true;
        bool is_edge = __builtin_popcountll((uint64_t)start - 1) == 1;
        if (size == CHEAP_SIZE && is_edge) return attempt_value(sh, slot, sign * (start - 1));
    }
    return false;
}

/* Between the size and the edge below it, which `lower` has seen pass. */
static bool bisect(oj_shrinker *sh, int slot) {
    int64_t start = llabs(value_of(sh, slot)), sign = value_of(sh, slot) < 0 ? -1 : 1, passes = 1,
            fails = start;
    while (next_edge(passes) < start) passes = next_edge(passes);
    if (start - passes > CHEAP_SIZE && !attempt_value(sh, slot, sign * --fails)) return false;
    while (fails - passes > 1) {
        int64_t size = passes + (fails - passes) / 2;
        *(attempt_value(sh, slot, sign * size) ? &fails : &passes) = size;
    }
    return fails < start;
}

static bool is_default(oj_problem *p, int slot) {
    const int64_t *at = slots_of(p).at[slot];
    for (int i = 0; p->op->attrs[i].name; i++)
        for (int k = 0; k < p->attrs[i].count; k++)
            if (at == &p->attrs[i].ints[k]) return oj_attr_is_default(p, i);
    return false;
}

/* All axes that can be 1 go first, so that no threshold is searched for at the cost of their sizes. */
bool oj_lower_sizes(oj_shrinker *sh) {
    slots s = slots_of(&sh->best.problem);
    bool improved = false;
    for (int slot = 0; slot < s.axes; slot++)
        improved |= value_of(sh, slot) != 1 && attempt_value(sh, slot, 1);
    for (int slot = 0; slot < s.count; slot++)
        if (!is_default(&sh->best.problem, slot)) improved |= lower(sh, slot, slot < s.axes ? 1 : 0);
    return improved;
}

bool oj_bisect_sizes(oj_shrinker *sh) {
    bool improved = false;
    for (int slot = 0, count = slots_of(&sh->best.problem).count; slot < count; slot++)
        improved |= !is_default(&sh->best.problem, slot) && bisect(sh, slot);
    return improved;
}

static bool attempt_merge(oj_shrinker *sh, int from, int into) {
    oj_problem *p = oj_edit_problem(sh);
    int64_t a = value_of(sh, from), b = value_of(sh, into);
    if (a < 2 || b < 2 || a > OJ_MAX_ELEMENTS / b) return false;
    return solve(sh, p, into, a * b, EQUAL, 0) && *slots_of(p).at[from] == a &&
           solve(sh, p, from, 1, EQUAL, 0) &&
           oj_problem_elements(p) <= oj_problem_elements(&sh->best.problem) && oj_attempt_problem(sh, p);
}

/* A threshold on a product of axes can be met exactly once they are one axis. */
bool oj_merge_sizes(oj_shrinker *sh) {
    int count = slots_of(&sh->best.problem).count;
    for (int from = 0; from < count; from++)
        for (int into = count - 1; into >= 0; into--)
            if (from != into && !is_default(&sh->best.problem, from) && attempt_merge(sh, from, into))
                return true;
    return false;
}

static void remove_at(int64_t *list, int *count, int position) {
    --*count;
    memmove(list + position, list + position + 1, sizeof *list * (size_t)(*count - position));
}

/* What the integer attributes may need when an axis goes. */
typedef enum repair { NO_REPAIR, RENUMBER, SHORTEN_FRONT, SHORTEN_BACK, REPAIR_COUNT } repair;

static void repair_attr(oj_attr *attr, repair how, int axis, int rank) {
    if (!attr->is_set || (attr->kind != OJ_ATTR_INT && attr->kind != OJ_ATTR_INTS)) return;
    for (int k = 0; k < attr->count && how == RENUMBER; k++)
        attr->ints[k] += attr->ints[k] > axis ? -1 : attr->ints[k] < axis - rank ? 1 : 0;
    int count = attr->count;
    if (how >= SHORTEN_FRONT && count > 1)
        remove_at(attr->ints, &count, how == SHORTEN_FRONT ? 0 : count - 1);
    attr->count = count;
}

/* The axis of that input goes, and with `others` the one at the same place, from the start (1) or
 * from the end (-1), in every input where it has size 1. */
static bool attempt_without(oj_shrinker *sh, int input, int axis, int others, repair how) {
    oj_problem *p = oj_edit_problem(sh);
    int rank = p->in[input].rank;
    for (int i = 0; i < p->op->input_count; i++) {
        oj_desc *in = &p->in[i];
        int own = others < 0 ? in->rank - (rank - axis) : axis;
        if (in->present && (i == input || others) && own >= 0 && own < in->rank && in->shape[own] == 1)
            remove_at(in->shape, &in->rank, own);
    }
    for (int i = 0; p->op->attrs[i].name; i++) repair_attr(&p->attrs[i], how, axis, rank);
    return oj_attempt_problem(sh, p);
}

static bool drop_axis(oj_shrinker *sh, int input, int axis) {
    for (int others = -1; others <= 1; others++)
        for (repair how = NO_REPAIR; how < REPAIR_COUNT; how++)
            if (attempt_without(sh, input, axis, others, how)) return true;
    return false;
}

bool oj_drop_axes(oj_shrinker *sh) {
    bool improved = false;
    for (int input = 0; input < sh->best.problem.op->input_count; input++) {
        const oj_desc *in = &sh->best.problem.in[input];
        for (int axis = in->present ? in->rank - 1 : -1; axis >= 0; axis--)
            improved |= in->shape[axis] == 1 && drop_axis(sh, input, axis);
    }
    return improved;
}
