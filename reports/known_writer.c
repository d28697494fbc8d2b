/* Entries for a report's findings, spliced into the text of a file, so that all else in it stays as it
 * was written, comments included. */
#include "base/json.h"
#include "reports/fields.h"
#include "reports/known_entry.h"
#include "reports/wording.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { LONGEST_MESSAGE = 160, LONGEST_CODE = 3 };

/* Another seed or machine moves a failure's size by less than these factors, as a rule. */
static const double COUNT_SLACK = 2, COUNT_MARGIN = 2, ERROR_SLACK = 3;
/* A repeat gets no entry of its own if it would still be excused at this many times its size. */
static const double REPEAT_SLACK = 1.5;

static double round_up(double value) {
    if (!(value > 1e-300 && value < 1e300)) return value > 1 ? INFINITY : value ? 1e-300 : 0;
    double unit = pow(10, floor(log10(value)) - 1);
    return ceil(value / unit) * unit;
}

static double count_limit(int64_t count, int64_t total) {
    return count ? fmin(COUNT_SLACK * (double)count + COUNT_MARGIN, (double)total) : 0;
}

static bool comes_and_goes(const oj_finding *finding) {
    return finding->not_reproduced || finding->fault == OJ_FAULT_NONDETERMINISTIC;
}

static oj_size_limits limits_for(const oj_finding *finding) {
    oj_size_limits most = {INFINITY, INFINITY, INFINITY, INFINITY};
    if (!finding->count || comes_and_goes(finding)) return most;
    most.wrong = count_limit(finding->count, finding->total);
    if (finding->fault || !(finding->error || finding->not_finite)) return most;
    most.error = round_up(ERROR_SLACK * finding->error);
    most.not_finite = count_limit(finding->not_finite, finding->total);
    return most;
}

/* Paths, addresses and long or fractional numbers change from run to run. An error's code does not. */
static size_t changing_length(const char *text, bool starts_word) {
    size_t word = strcspn(text, " \n"), digits = strspn(text, "0123456789");
    if (starts_word && memchr(text, '/', word)) return word;
    if (strncmp(text, "0x", 2) == 0) return 2 + strspn(text + 2, "0123456789abcdefABCDEF");
    bool fraction = digits && text[digits] == '.' && isdigit((unsigned char)text[digits + 1]);
    return digits > LONGEST_CODE || fraction ? strspn(text, "0123456789.e+-") : 0;
}

/* Null for the findings whose message is the harness's own and says no more than their kind. */
static const char *message_glob(const oj_finding *finding, oj_arena *arena) {
    const char *c = finding->message;
    oj_fault fault = finding->fault;
    if (!c || (fault != OJ_FAULT_ERROR && fault != OJ_FAULT_DEVICE_ERROR && fault != OJ_FAULT_CRASH))
        return NULL;
    oj_text glob = {0};
    while (*c && *c != '\n' && glob.length < LONGEST_MESSAGE) {
        uint32_t code;
        size_t length = (size_t)oj_utf8_decode((const unsigned char *)c, strlen(c), &code);
        size_t changing =
            *c == '\\' ? strcspn(c, " \n") : changing_length(c, c == finding->message || c[-1] == ' ');
        oj_text_add_bytes(&glob, changing ? "*" : c, changing ? 1 : length);
        c += changing ? changing : length;
    }
    if (!glob.length || (*c && *c != '\n')) oj_text_add(&glob, "*");
    return oj_text_finish(&glob, arena);
}

static const char **list_of(const char *glob, oj_arena *arena) {
    const char **list = glob ? OJ_NEW(arena, const char *, 2) : NULL;
    if (list) *list = glob;
    return list;
}

static oj_known_entry entry_for(const oj_finding *finding, oj_arena *arena) {
    return (oj_known_entry){.verdicts = OJ_BIT(finding->verdict),
                            .faults = OJ_BIT(finding->fault),
                            .probes = OJ_BIT(finding->probe),
                            .phases = OJ_BIT(finding->phase),
                            .tensors = list_of(finding->tensor, arena),
                            .steps = list_of(finding->step, arena),
                            .messages = list_of(message_glob(finding, arena), arena),
                            .most = limits_for(finding)};
}

typedef struct writer {
    oj_known known; /* what the file has */
    const char *reason;
    const char *text; /* of the file */
    oj_text entries;  /* the new ones, each after a comma */
    oj_known_changes *changes;
} writer;

static void add_member(oj_text *text, const char *key, const char *value) {
    if (!value) return;
    oj_text_add(text, ", \"%s\": ", key);
    oj_json_add_string(text, value);
}

static void add_entry(writer *w, const char *id, const oj_finding *finding, const oj_known_entry *entry) {
    oj_text *text = &w->entries, headline = {0};
    oj_text_add(text, ",\n    {\"id\": ");
    oj_json_add_string(text, id);
    add_member(text, "verdict", oj_verdict_names[finding->verdict]);
    add_member(text, "fault", finding->fault ? oj_fault_names[finding->fault] : NULL);
    add_member(text, "phase", oj_phase_names[finding->phase]);
    add_member(text, "step", finding->step);
    add_member(text, "tensor", finding->tensor);
    add_member(text, "probe", oj_probe_names[finding->probe]);
    add_member(text, "message", entry->messages ? *entry->messages : NULL);
    const oj_size_limits *most = &entry->most;
    if (isfinite(most->wrong)) oj_text_add(text, ", \"max_wrong\": %.0f", most->wrong);
    if (isfinite(most->error)) oj_text_add(text, ", \"max_error\": %.2g", most->error);
    if (isfinite(most->not_finite) && most->not_finite)
        oj_text_add(text, ", \"max_not_finite\": %.0f", most->not_finite);
    if (comes_and_goes(finding)) oj_text_add(text, ", \"intermittent\": true");
    oj_add_headline(&headline, finding);
    add_member(text, "reason",
               finding->known_reason ? finding->known_reason
               : w->reason           ? w->reason
                                     : headline.data);
    oj_text_add(text, "}");
    free(headline.data);
    w->changes->added++;
}

static void add_entries(writer *w, const oj_result *result, const char *versions, const oj_finding *first) {
    oj_arena arena = {0};
    size_t count = 1, written = 0;
    for (const oj_finding *repeat = first->again; repeat; repeat = repeat->next) count++;
    oj_known_entry *entries = OJ_NEW(&arena, oj_known_entry, count);
    for (const oj_finding *f = first; f; f = f == first ? f->again : f->next) {
        oj_finding grown = *f;
        grown.count = (int64_t)fmin(REPEAT_SLACK * (double)f->count, (double)f->total);
        grown.error *= REPEAT_SLACK;
        grown.not_reproduced |= first->not_reproduced;
        bool excused = oj_known_excuses(&w->known, result, versions, f, first);
        for (size_t i = 0; i < written; i++) excused |= oj_entry_excuses(&entries[i], &grown, first);
        if (excused) continue;
        oj_finding own = *f;
        own.not_reproduced = grown.not_reproduced;
        entries[written] = entry_for(&own, &arena);
        add_entry(w, result->id, &own, &entries[written++]);
    }
    oj_arena_free(&arena);
}

static void add_report(writer *w, const oj_report *report) {
    oj_backend_index backends = oj_index_backends(report, &w->known.arena);
    for (const oj_result *result = report->results; result < report->results + report->result_count; result++)
        for (const oj_finding *finding = result->findings; finding; finding = finding->next)
            add_entries(w, result, oj_versions_of(backends, result->backend), finding);
    /* A search reports only its findings, under names that no later run has. */
    if (!report->searched_count)
        w->changes->dropped += oj_coverage_update(&w->known.coverage, report, &w->known.arena);
}

/* The text has been parsed, so its strings, comments and brackets are whole. */
static const char *after_token(const char *c) {
    if (*c == '#' || strncmp(c, "//", 2) == 0) return c + strcspn(c, "\r\n");
    if (strncmp(c, "/*", 2) == 0) return strstr(c + 2, "*/") + 2;
    if (*c != '"') return c + 1;
    for (c++; *c != '"'; c++) c += *c == '\\';
    return c + 1;
}

static bool is_filler(const char *token) {
    return strchr(" \t\r\n#/,", *token);
}

/* A list that is a member of the outermost object. */
typedef struct span {
    const char *open, *last, *end; /* its "["; the ends of its last element, if it has one, and of itself */
} span;

static span find_list(const char *text, const char *quoted_key) {
    span list = {0};
    int depth = 0;
    bool named = false;
    for (const char *c = text; *c && !list.end; c = after_token(c)) {
        if (is_filler(c)) continue;
        depth += (*c == '[' || *c == '{') - (*c == ']' || *c == '}');
        if (list.open)
            *(depth == 1 ? &list.end : &list.last) = after_token(c);
        else if (named && *c == '[')
            list.open = c;
        else if (*c != ':')
            named = depth == 1 && strncmp(c, quoted_key, strlen(quoted_key)) == 0;
    }
    return list;
}

static const char *copy_until(FILE *out, const char *from, const char *to) {
    fwrite(from, 1, (size_t)(to - from), out);
    return to;
}

static const char *put_judged(FILE *out, const writer *w, const char *from, span judged) {
    copy_until(out, from, judged.open);
    oj_coverage_put(out, &w->known.coverage);
    return judged.end;
}

static void put_file(FILE *out, const void *contents) {
    const writer *w = contents;
    span known = find_list(w->text, "\"known\""), judged = find_list(w->text, "\"judged\"");
    const char *at = w->text;
    if (judged.open && judged.open < known.open) at = put_judged(out, w, at, judged);
    at = copy_until(out, at, known.last ? known.last : known.open + 1);
    if (w->entries.length) fputs(w->entries.data + !known.last, out);
    at = copy_until(out, at, known.end);
    if (judged.open > known.open) at = put_judged(out, w, at, judged);
    if (!judged.open) {
        fputs(",\n  \"judged\": ", out);
        oj_coverage_put(out, &w->known.coverage);
    }
    fputs(at, out);
}

static bool read_existing(writer *w, const char *path, oj_error *error) {
    struct stat status;
    w->text = oj_format(&w->known.arena, "{\n  \"version\": %d,\n  \"known\": [\n  ]\n}\n", OJ_KNOWN_VERSION);
    if (!path || stat(path, &status) != 0 || !S_ISREG(status.st_mode) || !status.st_size) return true;
    if (!oj_known_load(&w->known, path, error)) return oj_fail_in(error, "cannot add to %s", path);
    char *text = OJ_NEW(&w->known.arena, char, (size_t)status.st_size + 1);
    FILE *file = fopen(path, "re");
    if (!file) return oj_fail(error, "cannot read %s: %s", path, strerror(errno));
    fread(text, 1, (size_t)status.st_size, file);
    fclose(file);
    w->text = text;
    return (strlen(text) == (size_t)status.st_size && find_list(text, "\"known\"").end) ||
           oj_fail(error, "cannot add to %s; save it as plain JSON in UTF-8", path);
}

bool oj_known_write(const oj_report *reports, size_t count, const char *reason, const char *path,
                    oj_known_changes *changes, oj_error *error) {
    writer w = {.reason = reason, .changes = changes};
    bool ok = read_existing(&w, path, error);
    *changes = (oj_known_changes){.kept = w.known.count};
    for (size_t i = 0; i < count && ok; i++) add_report(&w, &reports[i]);
    changes->judged = w.known.coverage.count;
    ok = ok && oj_write_file(path, put_file, &w, error);
    free(w.entries.data);
    oj_known_free(&w.known);
    return ok;
}
