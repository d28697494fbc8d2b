#include "reference/summands.h"

#include "reference/panel.h"
#include "reference/rhythm.h"

/* Below these an engine gains nothing. */
enum { FEWEST_LINES = 4, FEWEST_COLUMNS = 16, FEWEST_TERMS = 16 };

void oj_factors_of(const oj_rounding *how, const oj_summands *terms, int64_t line, int64_t first,
                   int64_t count, oj_ball *factors) {
    if (terms->factors) {
        terms->factors(terms->context, line, first, first + count, factors);
        return;
    }
    const oj_balls tensor = *terms->tensor;
    int64_t places[OJ_PANEL_DEPTH];
    terms->places(terms->context, line, first, first + count, places);
    for (int64_t k = 0; k < count; k++)
        factors[k] = places[k] < 0 ? oj_absent() : oj_get(how, &tensor, places[k]);
}

static void add_one_by_one(oj_row_sums *sums, const oj_summands *terms, int64_t line, int64_t begin,
                           int64_t end) {
    oj_ball factors[OJ_PANEL_DEPTH];
    const int64_t count = end - begin, first_row = terms->first_row + begin;
    oj_factors_of(sums->how, terms, line, begin, count, factors);
    for (int64_t k = 0; k < count; k++)
        if (oj_is_absent(factors[k]))
            oj_row_sums_skip(sums, &terms->rows, first_row + k);
        else
            oj_row_sums_add(sums, factors[k], &terms->rows, first_row + k);
}

void oj_add_line_of_summands(oj_row_sums *sums, const oj_summands *terms, int64_t line) {
    for (int64_t begin = 0; begin < terms->depth; begin += OJ_PANEL_DEPTH)
        add_one_by_one(sums, terms, line, begin, oj_min(begin + OJ_PANEL_DEPTH, terms->depth));
}

/* What a line of the panel will add to its sums' record of their factors. */
typedef struct member {
    int64_t line;
    oj_rhythm rhythm;
    bool inexact;
} member;

OJ_ALWAYS_INLINE void load_places(double *restrict v, bool *restrict absent, const void *data, oj_dtype dtype,
                                  const int64_t *places, int64_t count) {
    for (int64_t k = 0; k < count; k++) {
        absent[k] = places[k] < 0;
        v[k] = places[k] < 0 ? 0 : oj_load(data, dtype, places[k]);
    }
}

/* Reads a line's values, if they are stored numbers that are exact and ordinary as factors. */
OJ_INNER_LOOP static bool read_numbers(const oj_panel *panel, const oj_summands *terms, int64_t line,
                                       int64_t begin, double *v, bool *absent) {
    if (!terms->places || !oj_may_be_plain(panel->how, terms->tensor)) return false;
    const oj_dtype dtype = terms->tensor->desc.dtype;
    int64_t places[OJ_PANEL_DEPTH];
    terms->places(terms->context, line, begin, begin + panel->depth, places);
    if (dtype == OJ_F32)
        load_places(v, absent, terms->tensor->data, OJ_F32, places, panel->depth);
    else if (dtype == OJ_BF16)
        load_places(v, absent, terms->tensor->data, OJ_BF16, places, panel->depth);
    else
        load_places(v, absent, terms->tensor->data, dtype, places, panel->depth);
    return oj_are_plain(panel->how, v, panel->depth);
}

/* False unless all are ordinary. */
OJ_INNER_LOOP static bool read_balls(const oj_panel *panel, const oj_summands *terms, int64_t line,
                                     int64_t begin, oj_planes planes, bool *absent, bool *inexact) {
    const oj_rounding how = *panel->how;
    oj_ball factors[OJ_PANEL_DEPTH];
    const int64_t depth = panel->depth;
    oj_factors_of(&how, terms, line, begin, depth, factors);
    bool ordinary = true, any = false;
    for (int64_t k = 0; k < depth; k++) {
        absent[k] = oj_is_absent(factors[k]);
        oj_ball factor = oj_is_absent(factors[k]) ? oj_exact(0) : oj_factor(&how, factors[k]);
        ordinary &= oj_is_ordinary(&how, factor);
        any |= factor.r > 0;
        oj_planes_set(&planes, k, factor);
    }
    *inexact = any;
    return ordinary;
}

/* Makes a line's factors the panel's next; if they are exact, perhaps only their values. False for a line
 * that the engine cannot take. */
static bool admit(oj_panel *panel, member *m, oj_row_sums *sums, const oj_summands *terms, int64_t begin) {
    const oj_planes planes = oj_planes_from(&panel->factors, panel->lines * panel->depth);
    bool absent[OJ_PANEL_DEPTH], inexact = false;
    if (!read_numbers(panel, terms, m->line, begin, planes.v, absent) &&
        !read_balls(panel, terms, m->line, begin, planes, absent, &inexact))
        return false;
    oj_rhythm rhythm = sums->factors;
    oj_rhythm_add_all(&rhythm, inexact ? planes : (oj_planes){planes.v}, absent, panel->depth);
    if (oj_rounds_in_step(panel->how, fmin(oj_regularity_of(&rhythm).equal, terms->rows.down.equal)))
        return false;
    *m = (member){m->line, rhythm, inexact};
    oj_row_sums_settle(sums);
    panel->sums[panel->lines++] = sums->blocks;
    panel->inexact_factors |= inexact;
    return true;
}

static void clear_errors(const oj_panel *panel, int64_t line) {
    const oj_planes planes = oj_planes_from(&panel->factors, line * panel->depth);
    for (int64_t k = 0; k < panel->depth; k++) planes.r[k] = planes.s2[k] = planes.e[k] = 0;
}

static void add_by_engine(oj_panel *panel, member *members, oj_row_sums *sums, const oj_summands *terms,
                          int64_t begin, oj_engine_use *use) {
    int64_t end = begin + panel->depth;
    for (int64_t line = 0; line < terms->lines; line++) {
        members[panel->lines].line = line;
        if (!admit(panel, &members[panel->lines], &sums[line], terms, begin))
            add_one_by_one(&sums[line], terms, line, begin, end);
    }
    for (int64_t line = 0; line < panel->lines; line++)
        if (!members[line].inexact && (panel->inexact_factors || panel->kind == OJ_INEXACT_ROW))
            clear_errors(panel, line);
    bool added = panel->lines > 0 && oj_panel_add(panel);
    const char *none = NULL;
    if (added)
        __atomic_compare_exchange_n(&use->used, &none, "openblas", false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    for (const member *m = members; m < members + panel->lines; m++)
        if (added)
            oj_row_sums_note(&sums[m->line], &m->rhythm, m->inexact, &terms->rows, panel->kind);
        else
            add_one_by_one(&sums[m->line], terms, m->line, begin, end);
}

void oj_add_summands(const oj_ref *ref, oj_row_sums *sums, const oj_summands *terms) {
    oj_engine_use *use = ref->sink->means.engine;
    bool pays = use && terms->lines >= FEWEST_LINES && terms->rows.width >= FEWEST_COLUMNS &&
                terms->depth >= FEWEST_TERMS && oj_panels_serve(use, ref->p, ref->how);
    oj_arena scratch = {0};
    oj_panel empty = {0};
    member *members = NULL;
    if (pays) {
        empty = oj_panel_new(&scratch, ref->how, &terms->rows, terms->lines,
                             oj_min(terms->depth, OJ_PANEL_DEPTH));
        members = OJ_NEW(&scratch, member, terms->lines);
    }
    for (int64_t begin = 0; begin < terms->depth && !oj_is_interrupted(ref->sink); begin += OJ_PANEL_DEPTH) {
        oj_panel panel = empty;
        panel.depth = oj_min(terms->depth - begin, OJ_PANEL_DEPTH);
        panel.first_row = terms->first_row + begin;
        if (pays &&
            (panel.kind = oj_kind_of_rows(&terms->rows, panel.first_row, panel.depth)) != OJ_SPECIAL_ROW)
            add_by_engine(&panel, members, sums, terms, begin, use);
        else
            for (int64_t line = 0; line < terms->lines; line++)
                add_one_by_one(&sums[line], terms, line, begin, begin + panel.depth);
    }
    oj_arena_free(&scratch);
}
