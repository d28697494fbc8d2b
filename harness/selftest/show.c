#include "harness/selftest/show.h"

#include "base/json.h"
#include "reports/escape.h"
#include "reports/output.h"
#include "reports/wording.h"

#include <inttypes.h>
#include <stdlib.h>

static const char *const fate_names[OJ_FATE_COUNT] = {"not_run", "caught",         "misjudged",
                                                      "escaped", "control_failed", "skipped"};

/* Prints the text as one line, whatever bytes it holds, and empties it. */
static void print_line(oj_text *text) {
    oj_put_escaped(stdout, text->data, OJ_FOR_TERMINAL);
    putchar('\n');
    free(text->data);
    *text = (oj_text){0};
}

static void add_kinds(oj_text *text, const oj_bug *bug) {
    for (int kind = 0, shown = 0; kind < OJ_FAULT_COUNT; kind++)
        if (bug->kinds & OJ_BIT(kind))
            oj_text_add(text, "%s%s", shown++ ? " or " : "", oj_kind_name((oj_fault)kind));
}

void oj_show_bug(const oj_bug *bug) {
    oj_text line = {0};
    oj_text_add(&line, "%-38s %-14s ", bug->id, bug->op->name);
    add_kinds(&line, bug);
    oj_text_add(&line, ": %s", bug->what);
    print_line(&line);
}

static void show_failure(const oj_bug *bug) {
    oj_text line = {0};
    oj_text_add(&line, "    expected ");
    add_kinds(&line, bug);
    oj_text_add(&line, " in %s%s: %s", bug->op->name, bug->damages ? ", showing in a later check" : "",
                bug->what);
    print_line(&line);
    if (!bug->finding) return;
    oj_text_add(&line, "    found in %s: ", bug->finding->op);
    oj_add_headline(&line, bug->finding);
    print_line(&line);
    if (!bug->command) return;
    oj_text_add(&line, "    repeat: %s", bug->command);
    print_line(&line);
}

void oj_show_fate(const oj_bug *bug) {
    oj_text line = {0};
    oj_text_add(&line, "%-9s %-*s", fate_names[bug->fate], bug->fate == OJ_SKIPPED ? 0 : 38, bug->id);
    if (bug->finding)
        oj_text_add(&line, " %-16s %-7s %.*s", oj_finding_kind(bug->finding),
                    bug->finding->probe ? oj_probe_names[bug->finding->probe] : "-",
                    (int)(strrchr(bug->check, '@') - bug->check), bug->check);
    if (bug->fate == OJ_ESCAPED)
        oj_text_add(&line, " from %" PRId64 " check%s", bug->checks, oj_plural((size_t)bug->checks));
    print_line(&line);
    if (bug->fate != OJ_CAUGHT && bug->fate != OJ_SKIPPED) show_failure(bug);
    fflush(stdout);
}

static size_t count_with(const oj_bugs *bugs, oj_fate fate) {
    size_t count = 0;
    for (size_t i = 0; i < bugs->count; i++) count += bugs->items[i].fate == fate;
    return count;
}

static bool has_new_reason(const oj_bugs *bugs, const oj_bug *bug) {
    for (const oj_bug *earlier = bugs->items; bug->reason && earlier < bug; earlier++)
        if (earlier->reason && strcmp(earlier->reason, bug->reason) == 0) return false;
    return bug->reason != NULL;
}

void oj_show_fate_totals(const oj_bugs *bugs, double seconds) {
    oj_text line = {0};
    putchar('\n');
    for (const oj_bug *bug = bugs->items; bug < bugs->items + bugs->count; bug++) {
        if (!has_new_reason(bugs, bug)) continue;
        oj_text_add(&line, "Skipped: %s", bug->reason);
        print_line(&line);
    }
    printf("%zu bug%s", bugs->count, oj_plural(bugs->count));
    for (int fate = 0, shown = 0; fate < OJ_FATE_COUNT; fate++) {
        size_t count = count_with(bugs, (oj_fate)fate);
        if (count || fate == OJ_CAUGHT) printf("%s%zu %s", shown++ ? ", " : ": ", count, fate_names[fate]);
    }
    printf(" (%.1f s)\n", seconds);
}

/* A member after the first. Null is left out. */
static void add_member(oj_text *text, const char *key, const char *value) {
    if (!value) return;
    oj_text_add(text, ", \"%s\": ", key);
    oj_json_add_string(text, value);
}

static void add_record(oj_text *text, const oj_bug *bug) {
    oj_text_add(text, "{\"id\": ");
    oj_json_add_string(text, bug->id);
    add_member(text, "op", bug->op->name);
    add_member(text, "what", bug->what);
    add_member(text, "fate", fate_names[bug->fate]);
    add_member(text, "reason", bug->reason);
    if (bug->finding) {
        add_member(text, "verdict", oj_verdict_names[bug->finding->verdict]);
        add_member(text, "kind", oj_finding_kind(bug->finding));
        add_member(text, "probe", oj_probe_names[bug->finding->probe]);
        add_member(text, "check", bug->check);
        add_member(text, "surfaced_in", bug->finding->surfaced_in);
        add_member(text, "message", bug->finding->message);
        add_member(text, "command", bug->command);
    }
    oj_text_add(text, ", \"checks\": %" PRId64 ", \"seconds\": %.3f}", bug->checks, bug->seconds);
}

static void put_text(FILE *out, const void *text) {
    fputs(text, out);
}

bool oj_write_fates(const oj_bugs *bugs, uint64_t seed, const char *path, oj_error *error) {
    oj_text text = {0};
    oj_text_add(&text, "{\"version\": 1, \"seed\": \"%" PRIu64 "\",\n \"summary\": {", seed);
    for (int fate = 0; fate < OJ_FATE_COUNT; fate++)
        oj_text_add(&text, "%s\"%s\": %zu", fate ? ", " : "", fate_names[fate],
                    count_with(bugs, (oj_fate)fate));
    oj_text_add(&text, "},\n \"bugs\": [");
    for (size_t i = 0; i < bugs->count; i++) {
        oj_text_add(&text, "%s\n  ", i ? "," : "");
        add_record(&text, &bugs->items[i]);
    }
    oj_text_add(&text, "]}\n");
    bool written = oj_write_file(path, put_text, text.data, error);
    free(text.data);
    return written;
}
