#include "reports/groups.h"
#include "reports/terminal.h"
#include "reports/wording.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct cell {
    const char *text, *style;
} cell;

/* A heading, a row for each operator, and the share of the bound; the names are column 0. */
typedef struct table {
    const oj_group *ops, *backends;
    size_t rows, columns;
    cell *cells;
} table;

static size_t group_count(const oj_group *groups) {
    size_t count = 0;
    while (groups[count].key) count++;
    return count;
}

static cell cell_of(const oj_totals *totals, oj_arena *arena) {
    oj_text text = {0};
    for (int verdict = OJ_PASS; verdict <= OJ_FAULT; verdict++)
        if (totals->verdicts[verdict] > totals->known_verdicts[verdict])
            oj_text_add(&text, "%s%zu %s", text.length ? ", " : "",
                        totals->verdicts[verdict] - totals->known_verdicts[verdict],
                        oj_verdict_names[verdict]);
    if (totals->known) oj_text_add(&text, "%s%zu known", text.length ? ", " : "", totals->known);
    if (!text.length) return (cell){totals->verdicts[OJ_UNSUPPORTED] ? "unsupported" : "-", OJ_DIM};
    return (cell){oj_text_finish(&text, arena), totals->failing ? OJ_RED
                                                : totals->known ? OJ_YELLOW
                                                                : OJ_GREEN};
}

static int compare_key(const void *key, const void *group) {
    return strcmp(key, ((const oj_group *)group)->key);
}

static void tally(const table *t, const oj_group *op, cell *cells, oj_arena *arena) {
    oj_arena scratch = {0};
    size_t count = t->columns - 1;
    oj_totals *totals = OJ_NEW(&scratch, oj_totals, count);
    for (size_t i = 0; i < op->count; i++) {
        const oj_group *backend =
            bsearch(op->members[i]->backend, t->backends, count, sizeof *backend, compare_key);
        oj_totals_add(&totals[backend - t->backends], op->members[i]);
    }
    for (size_t j = 0; j < count; j++) cells[j] = cell_of(&totals[j], arena);
    oj_arena_free(&scratch);
}

static cell largest_share(const oj_group *backend, oj_arena *arena) {
    double share = -1;
    for (size_t i = 0; i < backend->count; i++)
        if (backend->members[i]->verdict == OJ_PASS) share = fmax(share, backend->members[i]->bound_share);
    return (cell){share < 0 ? "-" : oj_format(arena, "%.2f", share), OJ_DIM};
}

static table make_table(const oj_report *report, oj_arena *arena) {
    table t = {oj_group_results(report, oj_by_op, arena), oj_group_results(report, oj_by_backend, arena)};
    t.rows = group_count(t.ops) + 2;
    t.columns = group_count(t.backends) + 1;
    t.cells = OJ_NEW(arena, cell, t.rows * t.columns);
    cell *row = t.cells;
    row[0] = (cell){"operator", OJ_BOLD};
    for (size_t j = 1; j < t.columns; j++) row[j] = (cell){t.backends[j - 1].key, OJ_BOLD};
    for (const oj_group *op = t.ops; op->key; op++) {
        row += t.columns;
        row[0] = (cell){op->key, OJ_PLAIN};
        tally(&t, op, row + 1, arena);
    }
    row += t.columns;
    row[0] = (cell){"bound used", OJ_DIM};
    for (size_t j = 1; j < t.columns; j++) row[j] = largest_share(&t.backends[j - 1], arena);
    return t;
}

static int characters(const char *utf8) {
    int count = 0;
    for (; *utf8; utf8++) count += (*utf8 & 0xc0) != 0x80;
    return count;
}

void oj_print_table(const oj_console *console, const oj_report *report) {
    if (!report->result_count) return;
    oj_arena arena = {0};
    table t = make_table(report, &arena);
    int *widths = OJ_NEW(&arena, int, t.columns);
    for (size_t i = 0; i < t.rows * t.columns; i++)
        if (characters(t.cells[i].text) > widths[i % t.columns])
            widths[i % t.columns] = characters(t.cells[i].text);
    putchar('\n');
    for (size_t i = 0; i < t.rows * t.columns; i++) {
        oj_say(console, t.cells[i].style, "%s", t.cells[i].text);
        if ((i + 1) % t.columns)
            printf("%*s", widths[i % t.columns] - characters(t.cells[i].text) + 3, "");
        else
            putchar('\n');
    }
    oj_arena_free(&arena);
}
