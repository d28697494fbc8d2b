/* One page with no outside parts. Its script draws it from two blocks of data: a short row for each
 * check, parsed at once, and a line for each check's whole record, parsed when it is opened. */
#include "reports/fields.h"
#include "reports/groups.h"
#include "reports/wording.h"

#include <math.h>

/* Later checks of a group keep their findings, without the bulky parts. */
enum { CHECKS_IN_FULL = 25 };

static const char markup[] =
#include "reports/page.html.h"
    ;
static const char style[] =
#include "reports/page.css.h"
    ;
static const char script[] =
#include "reports/page.js.h"
    ;

typedef struct placement {
    size_t group; /* from 1; 0 for a check without findings */
    bool in_full;
} placement;

static const placement *place_checks(const oj_report *report, oj_arena *arena) {
    placement *places = OJ_NEW(arena, placement, report->result_count);
    const oj_group *groups = oj_group_results(report, oj_by_finding, arena);
    for (size_t g = 0; groups[g].key; g++)
        for (size_t i = 0; i < groups[g].count; i++)
            places[groups[g].members[i] - report->results] = (placement){g + 1, i < CHECKS_IN_FULL};
    return places;
}

/* In the order in which page.js takes it. */
static void put_row(FILE *out, const oj_result *result, size_t group) {
    const char *texts[] = {result->id, result->case_name, result->op, result->backend,
                           result->reason            ? result->reason
                           : result->weak_on_purpose ? NULL
                                                     : result->weak};
    fputc('[', out);
    for (int i = 0; i < OJ_LENGTH(texts); i++) {
        oj_put_json_text(out, texts[i]);
        fputc(',', out);
    }
    fprintf(out, "%d,%d,%.3g,%zu,%d,%d]", result->verdict, result->known, fmin(result->bound_share, 1e300),
            group, result->differences != NULL, result->unclaimed);
}

static void put_record(FILE *out, const oj_result *result, bool in_full) {
    oj_arena arena = {0};
    oj_result copy = *result;
    for (oj_finding **link = &copy.findings; *link && !in_full; link = &(*link)->next) {
        oj_finding *brief = OJ_NEW(&arena, oj_finding, 1);
        *brief = **link;
        brief->heat_map = NULL;
        brief->stack = brief->output = NULL;
        *link = brief;
    }
    oj_put_json_record(out, &oj_result_type, &copy);
    oj_arena_free(&arena);
}

static void put_data(FILE *out, const oj_report *report, const placement *places) {
    oj_report header = *report;
    header.result_count = header.entry_count = 0;
    fprintf(
        out,
        "<script type=\"application/json\" id=\"data\">{\"failed\": %s, \"noBackward\": %zu, \"report\": ",
        oj_report_fails(report) ? "true" : "false", oj_report_totals(report).no_backward);
    oj_put_json_record(out, &oj_report_type, &header);
    fputs(", \"rows\": [", out);
    for (size_t i = 0; i < report->result_count; i++) {
        fputs(i ? ",\n" : "\n", out);
        put_row(out, &report->results[i], places[i].group);
    }
    fputs("]}</script>\n<script type=\"text/plain\" id=\"records\">", out);
    for (size_t i = 0; i < report->result_count; i++) {
        const oj_result *result = &report->results[i];
        if (result->findings || result->differences || result->fallbacks || result->timing || result->site)
            put_record(out, result, places[i].in_full);
        fputc('\n', out);
    }
    fputs("</script>\n", out);
}

void oj_put_html_report(FILE *out, const void *report) {
    oj_arena arena = {0};
    fprintf(out,
            "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
            "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
            "<title>opjudge report</title>\n<style>\n%s</style>\n%s",
            style, markup);
    put_data(out, report, place_checks(report, &arena));
    fprintf(out, "<script>\n%s</script>\n</html>\n", script);
    oj_arena_free(&arena);
}

bool oj_write_html(const oj_report *report, const char *path, oj_error *error) {
    return oj_write_file(path, oj_put_html_report, report, error);
}
