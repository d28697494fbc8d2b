#include "reports/wording.h"

#include <inttypes.h>
#include <string.h>

static int urgency(const oj_finding *finding) {
    return (int)finding->verdict + (finding->known_reason ? 0 : OJ_VERDICT_COUNT);
}

const oj_finding *oj_main_finding(const oj_result *result) {
    const oj_finding *chosen = result->findings;
    for (const oj_finding *finding = chosen; finding; finding = finding->next)
        if (urgency(finding) > urgency(chosen)) chosen = finding;
    return chosen;
}

const char *oj_finding_kind(const oj_finding *finding) {
    return finding->fault ? oj_fault_names[finding->fault] : oj_verdict_names[finding->verdict];
}

/* A backend's newline must not start a line that passes for one of the report's own. */
static void add_in_line(oj_text *text, const char *before, const char *words) {
    if (!words) return;
    size_t start = text->length;
    oj_text_add(text, "%s%s", before, words);
    for (size_t i = start; i < text->length; i++)
        if (text->data[i] == '\n') text->data[i] = ' ';
}

static void add_lines(oj_text *text, int indent, const char *prefix, const char *lines) {
    while (lines && *lines) {
        int length = (int)strcspn(lines, "\n");
        oj_text_add(text, "%*s%s%.*s\n", indent, "", prefix, length, lines);
        lines += length + (lines[length] != '\0');
    }
}

static void add_note(oj_text *text, int indent, const char *label, const char *words) {
    if (!words) return;
    oj_text_add(text, "%*s", indent, "");
    add_in_line(text, label, words);
    oj_text_add(text, "\n");
}

static bool starts_with_word(const char *words, const char *word) {
    return words && word && strncmp(words, word, strlen(word)) == 0 && words[strlen(word)] == ' ';
}

void oj_add_headline(oj_text *text, const oj_finding *finding) {
    oj_text_add(text, "%s in %s", oj_finding_kind(finding), oj_phase_names[finding->phase]);
    add_in_line(text, ", step ", finding->step);
    if (finding->step) add_in_line(text, ", operator ", finding->op);
    if (!starts_with_word(finding->message, finding->tensor)) add_in_line(text, ", ", finding->tensor);
    if (finding->message)
        oj_text_add(text, ": %.*s", (int)strcspn(finding->message, "\n"), finding->message);
    else if (finding->total)
        oj_text_add(text, ": %" PRId64 " of %" PRId64 " elements", finding->count, finding->total);
}

static void add_elements(oj_text *text, const oj_finding *finding, int indent) {
    const oj_element *worst = finding->worst;
    if (!worst) return;
    /* Nine digits tell any two floats apart, but not two doubles. */
    float value = (float)worst->value;
    int digits = value == (float)worst->low || value == (float)worst->high ? 17 : 9;
    oj_text_add(text, "%*sworst", indent, "");
    if (finding->total) oj_text_add(text, " of %" PRId64 " in %" PRId64, finding->count, finding->total);
    add_in_line(text, ": ", finding->tensor ? finding->tensor : "");
    oj_text_add(text, "%s is %.*g, accepted %.*g to %.*g\n", oj_list_text(worst->index, worst->rank).text,
                digits, worst->value, digits, worst->low, digits, worst->high);
}

static void add_excess(oj_text *text, const oj_finding *finding, int indent) {
    oj_text_add(text, "%*s", indent, "");
    add_in_line(text, "not excused by ", finding->beyond);
    if (finding->count)
        oj_text_add(text, ": %" PRId64 " wrong, error %.3g, %" PRId64 " not finite", finding->count,
                    finding->error, finding->not_finite);
    oj_text_add(text, "\n");
}

static void add_finding(oj_text *text, const oj_finding *finding, int indent) {
    oj_text_add(text, "%*s", indent, "");
    oj_add_headline(text, finding);
    oj_text_add(text, "\n");
    indent += 2;
    const char *more = finding->message ? strchr(finding->message, '\n') : NULL;
    if (more) add_lines(text, indent, "| ", more + 1);
    if (finding->probe) {
        oj_text_add(text, "%*sprobe %s", indent, "", oj_probe_names[finding->probe]);
        add_in_line(text, ": ", finding->setup);
        oj_text_add(text, "\n");
    }
    add_elements(text, finding, indent);
    add_lines(text, indent, "diagnosis: ", finding->diagnosis);
    if (finding->signal) {
        oj_text_add(text, "%*s", indent, "");
        add_in_line(text, "signal ", finding->signal);
        add_in_line(text, " at address ", finding->address);
        oj_text_add(text, "\n");
    }
    add_lines(text, indent, "at ", finding->stack);
    add_lines(text, indent, "| ", finding->output);
    if (finding->not_reproduced) add_note(text, indent, "", "it did not come back in a fresh worker");
    add_note(text, indent, "the damage showed in ", finding->surfaced_in);
    if (finding->beyond) add_excess(text, finding, indent);
    add_note(text, indent, "known: ", finding->known_reason);
}

void oj_add_differences(oj_text *text, const oj_result *result, int indent) {
    for (const oj_difference *difference = result->differences; difference; difference = difference->next) {
        oj_text_add(text, "%*s", indent, "");
        add_in_line(text, "", difference->tensor);
        add_in_line(text, " differs from ", difference->other);
        oj_text_add(text, " in %" PRId64 " element%s, by up to %.3g", difference->count,
                    oj_plural((size_t)difference->count), difference->largest);
        add_in_line(text, ": ", difference->conclusion);
        oj_text_add(text, "\n");
    }
}

void oj_add_details(oj_text *text, const oj_result *result, int indent, int limit) {
    const oj_finding *first = oj_main_finding(result);
    if (first) add_finding(text, first, indent);
    int count = 1;
    for (const oj_finding *finding = result->findings; finding; finding = finding->next)
        if (finding != first && ++count <= limit) add_finding(text, finding, indent);
    if (count > limit)
        oj_text_add(text, "%*sand %d more finding%s in this check\n", indent, "", count - limit,
                    oj_plural((size_t)(count - limit)));
    oj_add_differences(text, result, indent);
    for (const oj_omission *step = result->fallbacks; step; step = step->next) {
        oj_text_add(text, "%*s", indent, "");
        add_in_line(text, "step ", step->what);
        add_note(text, 0, ": ", step->reason ? step->reason : "");
    }
}
