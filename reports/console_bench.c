/* The times of a benchmark, side by side, and each backend's speed against the last one's. */
#include "reports/terminal.h"

#include "base/text.h"

#include <math.h>

enum { MOST_COMPARED = 64 };

typedef struct ratios {
    const char *name;
    const oj_result *slowest;
    double log_sum, least;
    int count;
} ratios;

static size_t stem_length(const oj_result *result) {
    return strlen(result->id) - strlen(result->backend) -
           (result->variant ? strlen(result->variant) + 1 : 0) - 1;
}

static bool same_stem(const oj_result *a, const oj_result *b) {
    return stem_length(a) == stem_length(b) && strncmp(a->id, b->id, stem_length(a)) == 0;
}

static void add_ratio(ratios *all, const oj_result *result, double ratio) {
    ratios *r = all;
    while (r < all + MOST_COMPARED && r->name && strcmp(r->name, result->backend) != 0) r++;
    if (r == all + MOST_COMPARED) return;
    r->name = result->backend;
    r->log_sum += log(ratio);
    if (r->count++ && ratio >= r->least) return;
    r->least = ratio;
    r->slowest = result;
}

static void print_row(const oj_console *console, const oj_result *result, const oj_result *base,
                      ratios *all) {
    oj_arena arena = {0};
    oj_text row = {0};
    oj_text_add(&row, "  %-26s", result->id + stem_length(result) + 1);
    for (int phase = OJ_FORWARD; phase <= OJ_BACKWARD; phase++) {
        const oj_timing *t = result->timing;
        double time = t->microseconds[phase],
               theirs = base && base != result ? base->timing->microseconds[phase] : 0;
        if (time == 0) break;
        if (base && theirs > 0 && strcmp(base->backend, result->backend) != 0)
            add_ratio(all, result, theirs / time);
        oj_text_add(&row, " %10.1f %7.0f %8.0f %4s %6s", time, t->bytes[phase] / time / 1e3,
                    t->flops[phase] / time / 1e3,
                    t->ceiling_share[phase] > 0 ? oj_format(&arena, "%.0f%%", 100 * t->ceiling_share[phase])
                                                : "",
                    theirs > 0 ? oj_format(&arena, "%.2fx", theirs / time) : "");
    }
    oj_say(console, result->findings ? OJ_RED : OJ_PLAIN, "%s\n", oj_text_finish(&row, &arena));
    oj_arena_free(&arena);
}

void oj_console_times(const oj_console *console, const oj_report *report) {
    const oj_result *end = report->results + report->result_count;
    const char *last = report->backend_count ? report->backends[report->backend_count - 1].name : "";
    for (size_t i = 0; i < report->backend_count; i++)
        if (!report->backends[i].not_run) last = report->backends[i].name;
    ratios all[MOST_COMPARED] = {0};
    putchar('\n');
    oj_say(console, OJ_BOLD, "%28s %10s %7s %8s %4s %6s %10s %7s %8s %4s %6s\n", "", "forward us", "GB/s",
           "GFLOP/s", "peak", "speed", "backward", "GB/s", "GFLOP/s", "peak", "speed");
    for (const oj_result *first = report->results, *next; first < end; first = next) {
        const oj_result *base = NULL;
        for (next = first; next < end && same_stem(first, next); next++)
            if (!base && next->timing && strcmp(next->backend, last) == 0) base = next;
        oj_say(console, OJ_BOLD, "%.*s\n", (int)stem_length(first), first->id);
        for (const oj_result *result = first; result < next; result++)
            if (result->timing) print_row(console, result, base, all);
    }
    if (all->name) putchar('\n');
    for (const ratios *r = all; r < all + MOST_COMPARED && r->name; r++)
        oj_say(console, OJ_PLAIN, "%s against %s: geometric mean %.2fx over %d times, least %.2fx in %.*s\n",
               r->name, last, exp(r->log_sum / r->count), r->count, r->least, (int)stem_length(r->slowest),
               r->slowest->id);
}
