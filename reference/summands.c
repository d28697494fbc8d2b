#include "reference/summands.h"

#include "reference/panel.h"

/* Below these an engine gains nothing. */
enum { FEWEST_LINES = 4, FEWEST_COLUMNS = 16, FEWEST_TERMS = 16 };

oj_row_sums *oj_lines_of_sums(const oj_rounding *how, oj_arena *arena, int64_t lines, int64_t width) {
    oj_row_sums *sums = oj_alloc_uninitialized(arena, (size_t)lines * sizeof *sums);
    for (int64_t line = 0; line < lines; line++) sums[line] = oj_row_sums_new(how, arena, width);
    return sums;
}

static void add_one_by_one(oj_row_sums *sums, const oj_summands *terms, int64_t line, int64_t begin,
                           int64_t end) {
    oj_ball factors[OJ_PANEL_DEPTH];
    terms->factors(terms->context, line, begin, end, factors);
    for (int64_t k = begin; k < end; k++)
        if (oj_is_absent(factors[k - begin]))
            oj_row_sums_skip(sums, &terms->rows, terms->first_row + k);
        else
            oj_row_sums_add(sums, factors[k - begin], &terms->rows, terms->first_row + k);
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

/* Makes a line's factors the panel's next. False for a line that the engine cannot take. */
OJ_INNER_LOOP static bool admit(oj_panel *panel, member *m, oj_row_sums *sums, const oj_summands *terms,
                                int64_t begin) {
    const oj_rounding how = *panel->how;
    const oj_planes planes = oj_planes_from(&panel->factors, panel->lines * panel->depth);
    oj_ball factors[OJ_PANEL_DEPTH];
    terms->factors(terms->context, m->line, begin, begin + panel->depth, factors);
    oj_rhythm rhythm = sums->factors;
    bool ordinary = true, inexact = false;
    for (int64_t k = 0; k < panel->depth; k++) {
        oj_ball factor = oj_is_absent(factors[k]) ? oj_exact(0) : oj_factor(&how, factors[k]);
        ordinary &= oj_is_ordinary(&how, factor);
        inexact |= factor.r > 0;
        if (!oj_is_absent(factors[k])) oj_rhythm_add(&rhythm, factor);
        oj_planes_set(&planes, k, factor);
    }
    if (!ordinary || oj_rounds_in_step(&how, fmin(oj_regularity_of(&rhythm).equal, terms->rows.down.equal)))
        return false;
    *m = (member){m->line, rhythm, inexact};
    oj_row_sums_settle(sums);
    panel->sums[panel->lines++] = sums->blocks;
    panel->inexact_factors |= inexact;
    return true;
}

static void add_by_engine(oj_panel *panel, member *members, oj_row_sums *sums, const oj_summands *terms,
                          int64_t begin, oj_engine_use *use) {
    int64_t end = begin + panel->depth;
    for (int64_t line = 0; line < terms->lines; line++) {
        members[panel->lines].line = line;
        if (!admit(panel, &members[panel->lines], &sums[line], terms, begin))
            add_one_by_one(&sums[line], terms, line, begin, end);
    }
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
