/* What a check found, for a caller that has no report files. */
#include "harness/check/runner.h"
#include "harness/library/context.h"
#include "reports/escape.h"
#include "reports/wording.h"

#include <stdlib.h>

enum { MOST_FINDINGS = 8 };

void oj_put_result(FILE *out, const oj_result *result) {
    oj_text text = {0};
    oj_text_add(&text, "%s: %s",
                result->findings ? oj_finding_kind(oj_main_finding(result))
                                 : oj_verdict_names[result->verdict],
                result->id);
    if (result->verdict == OJ_PASS) oj_text_add(&text, ", within %.2f of the bound", result->bound_share);
    oj_text_add(&text, "\n");
    if (result->reason) oj_text_add(&text, "  %s\n", result->reason);
    if (result->weak) oj_text_add(&text, "  weak: %s\n", result->weak);
    if (result->findings) oj_add_details(&text, result, 2, MOST_FINDINGS);
    for (const oj_omission *skipped = result->skipped; skipped; skipped = skipped->next)
        oj_text_add(&text, "  skipped %s: %s\n", skipped->what, skipped->reason);
    if (result->file) oj_text_add(&text, "  saved: %s\n", result->file);
    oj_put_escaped(out, text.data, OJ_FOR_TERMINAL_LINES);
    free(text.data);
}

static void put_text(FILE *out, const void *contents) {
    const oj_report *report = contents;
    for (size_t i = 0; i < report->result_count; i++) oj_put_result(out, &report->results[i]);
}

/* One variant's declining the call takes nothing from another's pass. */
static bool is_graver(oj_verdict a, oj_verdict b) {
    return a != OJ_UNSUPPORTED && (b == OJ_UNSUPPORTED || a > b);
}

static const char *copy(oj_arena *arena, const char *text) {
    return text ? oj_copy_text(arena, text) : NULL;
}

void oj_conclude(oj_whole_conclusion *conclusion, const oj_session *session, oj_results results) {
    oj_report *report = &conclusion->report;
    oj_conclusion *shown = &conclusion->shown;
    oj_verdict verdict = OJ_UNSUPPORTED;
    report->results = results.items;
    report->result_count = results.count;
    report->seed = session->settings.seed;
    report->probes = session->settings.probes;
    report->backends = OJ_NEW(&report->arena, oj_backend_record, results.count);
    const char *versions =
        session->backend_count ? copy(&report->arena, session->backends->pool.versions) : NULL;
    for (oj_result *result = results.items; result < results.items + results.count; result++) {
        result->backend = copy(&report->arena, result->backend);
        result->variant = copy(&report->arena, result->variant);
        if (result->findings) result->file = shown->saved;
        if (result->bound_share > shown->bound_share) shown->bound_share = result->bound_share;
        if (!shown->weak) shown->weak = result->weak;
        if (is_graver(result->verdict, verdict)) verdict = result->verdict;
        if (result == results.items || !session->backend_count)
            report->backends[report->backend_count++] =
                (oj_backend_record){result->backend, versions, .named = true};
    }
    shown->size = sizeof *shown;
    shown->verdict = oj_verdict_names[verdict];
}

typedef struct showing {
    oj_whole_conclusion *conclusion;
    const char *format, *text;
    FILE *stream;
    char *buffer;
    size_t length;
} showing;

static bool show(void *argument, oj_error *error) {
    static const char *const formats[OJ_FORMAT_COUNT + 1] = {"text", "json", "junit", "html"};
    static void (*const writers[])(FILE *, const void *) = {put_text, oj_put_json_report, oj_put_junit_report,
                                                            oj_put_html_report};
    showing *s = argument;
    if (!s->conclusion) return oj_fail(error, "the conclusion is null");
    int format = s->format ? oj_name_position(formats, s->format) : -1;
    if (format < 0)
        return oj_fail(error, "there is no such format; expected \"text\", \"json\", \"junit\" or \"html\"");
    oj_report *report = &s->conclusion->report;
    const char **text = &s->conclusion->texts[format];
    if (!*text) {
        if (format > 0 && !report->environment) report->environment = oj_describe_machine(&report->arena);
        s->stream = open_memstream(&s->buffer, &s->length);
        if (s->stream) writers[format](s->stream, report);
        if (!s->stream || fflush(s->stream) != 0 || ferror(s->stream)) oj_out_of_memory(s->length);
        *text = oj_copy_text(&report->arena, s->buffer);
    }
    s->text = *text;
    return true;
}

const char *oj_conclusion_show(oj_conclusion *conclusion, const char *format, oj_note *error) {
    showing s = {(oj_whole_conclusion *)conclusion, format};
    oj_enter(show, &s, error);
    if (s.stream) fclose(s.stream);
    free(s.buffer);
    return s.text;
}

void oj_conclusion_free(oj_conclusion *conclusion) {
    oj_whole_conclusion *whole = (oj_whole_conclusion *)conclusion;
    if (!whole) return;
    oj_suite_free(&whole->suite);
    oj_arena_free(&whole->report.arena);
    free(whole);
}
