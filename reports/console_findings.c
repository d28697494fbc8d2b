/* Checks that are alike share one paragraph, so that a hundred of them do not drown the rest. */
#include "reports/escape.h"
#include "reports/groups.h"
#include "reports/terminal.h"
#include "reports/wording.h"

#include <stdlib.h>
#include <string.h>

enum { CHECKS_A_GROUP = 4, FINDINGS_A_CHECK = 3, GROUPS_IN_FULL = 40, NOTES = 10, DIFFERENCES = 3 };

static void print_lines(oj_text *text) {
    oj_put_escaped(stdout, text->data, OJ_FOR_TERMINAL_LINES);
    free(text->data);
}

static void print_check(const oj_console *console, const oj_result *result, bool in_full) {
    oj_say(console, OJ_BOLD, "  %s\n", result->id);
    oj_text text = {0};
    if (in_full) {
        oj_add_details(&text, result, 4, FINDINGS_A_CHECK);
    } else {
        oj_text_add(&text, "    ");
        oj_add_headline(&text, oj_main_finding(result));
        oj_text_add(&text, "\n");
    }
    print_lines(&text);
    if (result->command) oj_say(console, OJ_PLAIN, "    repeat: %s\n", result->command);
}

static bool starts_case(const oj_group *group, size_t i) {
    return i == 0 || strcmp(group->members[i]->case_name, group->members[i - 1]->case_name) != 0;
}

static void print_group(const oj_console *console, const oj_report *report, const oj_group *group,
                        bool in_full, oj_arena *arena) {
    const oj_result *first = group->members[0];
    size_t cases = 0, shown = 0, limit = in_full ? CHECKS_A_GROUP : 1;
    for (size_t i = 0; i < group->count; i++) cases += starts_case(group, i);
    putchar('\n');
    oj_say(console, oj_result_fails(first) ? OJ_RED : OJ_YELLOW, "%s: %s on %s",
           oj_finding_kind(oj_main_finding(first)), first->op, first->backend);
    if (group->count > 1) {
        const char *shared = in_full ? oj_shared_attributes(report, group, arena) : "";
        oj_say(console, OJ_PLAIN, ", %zu checks of %zu case%s%s%s", group->count, cases, oj_plural(cases),
               *shared ? ", all with " : "", shared);
    }
    putchar('\n');
    /* Another case tells more than another combination of the same one. */
    for (size_t i = 0; i < group->count && shown < limit; i++)
        if (group->count <= limit || starts_case(group, i))
            print_check(console, group->members[i], shown++ == 0 && in_full);
    if (shown < group->count)
        oj_say(console, OJ_DIM, "  and %zu more alike (--json and --html list all)\n", group->count - shown);
}

/* One line or paragraph for each of the first groups, under a title that counts all their checks. */
static void print_notes(const oj_console *console, const oj_group *groups, const char *title, int limit,
                        void (*print)(const oj_console *, const oj_group *)) {
    size_t count = 0, hidden = 0;
    for (const oj_group *group = groups; group->key; group++) count += group->count;
    if (!count) return;
    putchar('\n');
    oj_say(console, OJ_YELLOW, "%s (%zu check%s)\n", title, count, oj_plural(count));
    for (const oj_group *group = groups; group->key; group++) {
        if (group - groups < limit)
            print(console, group);
        else
            hidden += group->count;
    }
    if (hidden) oj_say(console, OJ_DIM, "  and %zu more (--json and --html list all)\n", hidden);
}

static void print_first_id(const oj_console *console, const oj_group *group) {
    oj_say(console, OJ_PLAIN, "  %s", group->members[0]->id);
    if (group->count > 1) oj_say(console, OJ_DIM, " and %zu more", group->count - 1);
    putchar('\n');
}

static void print_known(const oj_console *console, const oj_group *group) {
    print_first_id(console, group);
    const oj_finding *finding = oj_main_finding(group->members[0]);
    oj_say(console, OJ_DIM, "    %s: %s\n", oj_finding_kind(finding), finding->known_reason);
}

static const char *by_weakness(const oj_result *result, oj_arena *arena) {
    (void)arena;
    return result->weak && !result->weak_on_purpose ? result->case_name : NULL;
}

static void print_weak(const oj_console *console, const oj_group *group) {
    print_first_id(console, group);
    oj_say(console, OJ_DIM, "    %s\n", group->members[0]->weak);
}

/* A check with a finding shows its differences with that finding. */
static const char *by_difference(const oj_result *result, oj_arena *arena) {
    const oj_difference *first = result->differences;
    if (!first || result->findings) return NULL;
    return oj_format(arena, "%s\n%s\n%s", result->op, result->backend, first->other);
}

static void print_difference(const oj_console *console, const oj_group *group) {
    print_first_id(console, group);
    oj_text text = {0};
    oj_add_differences(&text, group->members[0], 4);
    print_lines(&text);
}

static void print_stale(const oj_console *console, const oj_report *report) {
    if (!report->stale_count) return;
    putchar('\n');
    oj_say(console, report->strict ? OJ_RED : OJ_YELLOW, "Stale known failures, which no longer fail (%zu)\n",
           report->stale_count);
    for (size_t i = 0; i < report->stale_count; i++)
        oj_say(console, OJ_PLAIN, "  %s: %s\n", report->stale[i].place, report->stale[i].id);
}

/* A line for each run of checks that are lost for one reason. */
static void print_lost(const oj_console *console, const oj_report *report) {
    if (!report->lost_count) return;
    putchar('\n');
    oj_say(console, OJ_RED, "Lost coverage: recorded as judged, and now not (%zu check%s)\n",
           report->lost_count, oj_plural(report->lost_count));
    const oj_lost_record *lost = report->lost, *end = lost + report->lost_count;
    for (int lines = 0; lost < end && lines < GROUPS_IN_FULL; lines++) {
        const oj_lost_record *first = lost;
        while (lost < end && strcmp(lost->reason, first->reason) == 0) lost++;
        oj_say(console, OJ_PLAIN, "  %s", first->id);
        if (lost - first > 1) oj_say(console, OJ_DIM, " and %td more", lost - first - 1);
        oj_say(console, OJ_PLAIN, ": %s\n", first->reason);
    }
    if (lost < end) oj_say(console, OJ_DIM, "  and %td more (--json and --html list all)\n", end - lost);
    oj_say(console, OJ_DIM, "  If that is meant, `opjudge known REPORT --out FILE` records it.\n");
}

void oj_print_findings(const oj_console *console, const oj_report *report) {
    oj_arena arena = {0};
    const oj_group *groups = oj_group_results(report, oj_by_finding, &arena), *group = groups;
    for (; group->key && !group->members[0]->known; group++)
        print_group(console, report, group, group - groups < GROUPS_IN_FULL, &arena);
    print_notes(console, group, "Known failures", NOTES, print_known);
    print_stale(console, report);
    print_lost(console, report);
    print_notes(console, oj_group_results(report, by_difference, &arena),
                "Results that pass and differ from another backend's", DIFFERENCES, print_difference);
    print_notes(console, oj_group_results(report, by_weakness, &arena), "Weak checks, which say little",
                NOTES, print_weak);
    oj_arena_free(&arena);
}
