/* What a report says of the machine, the command and the backends. */
#include "base/parallel.h"
#include "config.h"
#include "harness/check/runner.h"

#include <stdlib.h>
#include <sys/utsname.h>
#include <time.h>

static void add_processor(oj_text *text) {
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (!file) return;
    char line[256];
    while (fgets(line, sizeof line, file)) {
        const char *colon = strstr(line, ": ");
        if (!colon || strncmp(line, "model name", 10) != 0) continue;
        oj_text_add(text, "processor=%.*s\n", (int)strcspn(colon + 2, "\n"), colon + 2);
        break;
    }
    fclose(file);
}

static void add_command(oj_text *text) {
    FILE *file = fopen("/proc/self/cmdline", "re");
    if (!file) return;
    oj_text_add(text, "command=opjudge");
    char *word = NULL;
    size_t capacity = 0;
    for (int i = 0; getdelim(&word, &capacity, '\0', file) > 0; i++) {
        if (i == 0) continue;
        oj_text_add(text, " ");
        oj_text_add_shell_word(text, word);
    }
    oj_text_add(text, "\n");
    free(word);
    fclose(file);
}

const char *oj_describe_machine(oj_arena *arena) {
    oj_text text = {0};
    oj_text_add(&text, "opjudge=" OJ_VERSION "\n");
    struct utsname system;
    if (uname(&system) == 0)
        oj_text_add(&text, "system=%s %s %s\n", system.sysname, system.release, system.machine);
    add_processor(&text);
    oj_text_add(&text, "cores=%d\n", oj_core_count());
    char started[32];
    struct tm utc;
    time_t now = time(NULL);
    if (strftime(started, sizeof started, "%FT%TZ", gmtime_r(&now, &utc)))
        oj_text_add(&text, "started=%s\n", started);
    return oj_text_finish(&text, arena);
}

void oj_describe_run(oj_report *report, const oj_session *session, const oj_plan *plan) {
    oj_text text = {0};
    oj_text_add(&text, "%s", oj_describe_machine(&report->arena));
    add_command(&text);
    report->environment = oj_text_finish(&text, &report->arena);
    report->seed = session->settings.seed;
    report->probes = session->settings.probes;
    size_t labels = plan ? plan->label_count : 0;
    report->backends = OJ_NEW(&report->arena, oj_backend_record, session->backend_count + labels);
    for (size_t i = 0; i < session->backend_count; i++) {
        const oj_session_backend *b = &session->backends[i];
        report->backends[report->backend_count++] =
            (oj_backend_record){.name = b->not_run ? b->pool.spec.name : b->pool.profile.name,
                                .versions = b->pool.versions,
                                .not_run = b->not_run,
                                .named = session->named,
                                .one_variant = b->variants != NULL};
    }
    for (size_t i = 0; i < labels; i++) {
        const char *name = oj_format(&report->arena, OJ_OBSERVED ":%s", plan->labels[i]);
        bool wanted = false;
        for (const char **glob = session->labels; *glob; glob++)
            wanted = wanted || oj_glob_matches(*glob, name);
        if (wanted)
            report->backends[report->backend_count++] =
                (oj_backend_record){.name = name, .named = session->named};
    }
    if (!plan) return;
    report->fingerprint = plan->fingerprint;
    report->forbidden = plan->forbidden;
    report->large_cases = plan->large_cases;
}
