/* A suite for each backend, and one for the run itself. The elements and their attributes
 * follow Jenkins's junit-10.xsd, in the order in which Ant writes them. */
#include "reports/escape.h"
#include "reports/groups.h"
#include "reports/pairs.h"
#include "reports/wording.h"

#include <limits.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

typedef enum outcome { PASSED, FAILURE, ERROR, SKIPPED, OUTCOME_COUNT } outcome;

typedef struct test_case {
    const char *class_name, *name;
    outcome outcome;
    const char *type, *message, *details;
    double seconds;
} test_case;

typedef struct suite {
    const char *name;
    const char *properties; /* "key=value" lines */
    test_case *cases;
    size_t count;
} suite;

static void put_attribute(FILE *out, const char *name, const char *value) {
    fprintf(out, " %s=\"", name);
    oj_put_escaped(out, value, OJ_FOR_XML);
    fputc('"', out);
}

static void put_case(FILE *out, const test_case *test) {
    static const char *const elements[] = {[FAILURE] = "failure", [ERROR] = "error", [SKIPPED] = "skipped"};
    fputs("    <testcase", out);
    put_attribute(out, "classname", test->class_name);
    put_attribute(out, "name", test->name);
    fprintf(out, " time=\"%.3f\"%s", test->seconds, test->outcome == PASSED ? "/>\n" : ">");
    if (test->outcome == PASSED) return;
    fprintf(out, "<%s", elements[test->outcome]);
    if (test->outcome != SKIPPED) put_attribute(out, "type", test->type);
    put_attribute(out, "message", test->message);
    fputc('>', out);
    oj_put_escaped(out, test->details, OJ_FOR_XML);
    fprintf(out, "</%s></testcase>\n", elements[test->outcome]);
}

static void put_suite(FILE *out, const suite *s, int id, oj_arena *arena) {
    size_t counts[OUTCOME_COUNT] = {0};
    double seconds = 0;
    for (size_t i = 0; i < s->count; i++) {
        counts[s->cases[i].outcome]++;
        seconds += s->cases[i].seconds;
    }
    char host[HOST_NAME_MAX + 1] = "localhost", timestamp[32];
    gethostname(host, sizeof host - 1);
    strftime(timestamp, sizeof timestamp, "%Y-%m-%dT%H:%M:%S",
             gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    fputs("  <testsuite", out);
    put_attribute(out, "name", s->name);
    put_attribute(out, "hostname", host);
    fprintf(out, " package=\"opjudge\" id=\"%d\" timestamp=\"%s\" time=\"%.3f\"", id, timestamp, seconds);
    fprintf(out, " tests=\"%zu\" failures=\"%zu\" errors=\"%zu\" skipped=\"%zu\">\n    <properties>\n",
            s->count, counts[FAILURE], counts[ERROR], counts[SKIPPED]);
    for (const oj_pair *pair = oj_line_pairs(s->properties, arena); pair->key; pair++) {
        fputs("      <property", out);
        put_attribute(out, "name", pair->key);
        put_attribute(out, "value", pair->value);
        fputs("/>\n", out);
    }
    fputs("    </properties>\n", out);
    for (size_t i = 0; i < s->count; i++) put_case(out, &s->cases[i]);
    fputs("    <system-out/>\n    <system-err/>\n  </testsuite>\n", out);
}

static test_case case_of(const oj_result *result, oj_arena *arena) {
    test_case test = {oj_format(arena, "%s.%s", result->backend, result->op), result->id,
                      .seconds = result->seconds};
    const oj_finding *finding = oj_main_finding(result);
    oj_text text = {0};
    if (oj_result_fails(result)) {
        test.outcome = finding->verdict == OJ_FAULT ? ERROR : FAILURE;
        test.type = oj_finding_kind(finding);
        oj_add_headline(&text, finding);
        test.message = oj_text_finish(&text, arena);
        oj_add_details(&text, result, 0, INT_MAX);
        if (result->command) oj_text_add(&text, "repeat: %s\n", result->command);
        test.details = oj_text_finish(&text, arena);
        return test;
    }
    if (result->verdict == OJ_UNSUPPORTED)
        test.message = oj_format(arena, "unsupported: %s", result->reason ? result->reason : "");
    for (finding = result->findings; finding && !test.message; finding = finding->next)
        if (finding->known_reason)
            test.message = oj_format(arena, "known %s: %s", oj_finding_kind(finding), finding->known_reason);
    test.outcome = test.message ? SKIPPED : PASSED;
    return test;
}

static suite backend_suite(const oj_report *report, const oj_group *group, const char *versions,
                           oj_arena *arena) {
    size_t no_backward = 0;
    for (size_t i = 0; i < group->count; i++) no_backward += oj_lacks_backward(group->members[i]);
    const char *properties =
        oj_format(arena, "%s\n%s\nno_backward=%zu", report->environment ? report->environment : "",
                  versions ? versions : "", no_backward);
    suite s = {group->key, properties, OJ_NEW(arena, test_case, group->count), group->count};
    for (size_t i = 0; i < group->count; i++) s.cases[i] = case_of(group->members[i], arena);
    return s;
}

/* What is wrong with the run and belongs to no check. */
static suite run_suite(const oj_report *report, oj_arena *arena) {
    suite s = {"run", report->environment,
               OJ_NEW(arena, test_case, report->stale_count + report->lost_count + 1)};
    for (const oj_known_record *entry = report->stale; s.count < report->stale_count; entry++)
        s.cases[s.count++] =
            (test_case){"run.stale", entry->id, report->strict ? FAILURE : SKIPPED, "stale",
                        oj_format(arena, "%s: this known failure no longer fails", entry->place)};
    for (const oj_lost_record *lost = report->lost; lost < report->lost + report->lost_count; lost++)
        s.cases[s.count++] = (test_case){"run.lost", lost->id, FAILURE, "lost", lost->reason};
    if (report->partial)
        s.cases[s.count++] = (test_case){"run", "complete", ERROR, "interrupted", "the run was interrupted"};
    else if (report->error)
        s.cases[s.count++] = (test_case){"run", "complete", ERROR, "error", report->error};
    return s;
}

void oj_put_junit_report(FILE *out, const void *report) {
    oj_arena arena = {0};
    oj_backend_index backends = oj_index_backends(report, &arena);
    int id = 0;
    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n", out);
    for (const oj_group *group = oj_group_results(report, oj_by_backend, &arena); group->key; group++) {
        suite s = backend_suite(report, group, oj_versions_of(backends, group->key), &arena);
        put_suite(out, &s, id++, &arena);
    }
    suite rest = run_suite(report, &arena);
    if (rest.count || id == 0) put_suite(out, &rest, id, &arena);
    fputs("</testsuites>\n", out);
    oj_arena_free(&arena);
}

bool oj_write_junit(const oj_report *report, const char *path, oj_error *error) {
    return oj_write_file(path, oj_put_junit_report, report, error);
}
