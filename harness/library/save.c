/* A question as a case file: on request, or in a folder of its own where it has a finding. */
#include "harness/case/write.h"
#include "harness/check/explain.h"
#include "harness/library/context.h"

#include <ctype.h>
#include <errno.h>
#include <sys/stat.h>

enum { LONGEST_NAME = 80 };

/* mkdir decides which of several threads or processes gets a name. */
static const char *new_folder(oj_arena *arena, const char *parent, const char *case_name, oj_error *error) {
    char *name = oj_format(arena, "%.*s", LONGEST_NAME, case_name);
    for (char *c = name; *c; c++)
        if (!isascii(*c) || !isalnum(*c)) *c = '_';
    if (!oj_make_folder(parent, error)) return NULL;
    for (int number = 1;; number++) {
        const char *path = oj_format(arena, "%s/%s-%d", parent, name, number);
        if (mkdir(path, 0777) == 0) return path;
        if (errno == EEXIST) continue;
        oj_error_set(error, "cannot create the folder %s: %s", path, strerror(errno));
        return NULL;
    }
}

/* A run of the file repeats every probe but this one. */
static void take_redrawn_values(oj_arena *arena, oj_case *c, const oj_array *inputs) {
    size_t bytes = sizeof *c->tensors * (size_t)c->tensor_count;
    c->tensors = memcpy(oj_alloc_uninitialized(arena, bytes), c->tensors, bytes);
    c->observation_count = 0;
    for (int i = 0; i < c->steps[0].problem.op->input_count; i++)
        if (inputs[i].data) c->tensors[c->steps[0].in[i]].values = &inputs[i];
}

void oj_save_call(oj_library_check *q, const oj_oracle *oracle, oj_probe probe) {
    if (!q->question.save || q->conclusion->shown.saved || *q->unsaved.text) return;
    oj_case c = q->to_save;
    if (probe == OJ_PROBE_VALUES && c.step_count == 1)
        take_redrawn_values(&q->arena, &c, q->redrawn ? q->redrawn : oracle->in);
    oj_error error;
    const char *folder = new_folder(&q->arena, q->question.save, c.name, &error);
    const char *path = folder ? oj_format(&q->conclusion->report.arena, "%s/case.json", folder) : NULL;
    if (path && oj_case_write(path, &c, &(oj_write_options){.seed = q->question.seed}, &error))
        q->conclusion->shown.saved = path;
    else
        q->unsaved = error;
}

typedef struct writing {
    oj_library_check q;
    const char *path;
} writing;

static bool write_question(void *argument, oj_error *error) {
    writing *w = argument;
    oj_library_check *q = &w->q;
    q->error = error;
    if (!w->path) return oj_fail(error, "the path is null");
    return oj_adopt(&q->question, sizeof q->question, q->asked, "oj_question", error) &&
           oj_read_question(q) &&
           oj_case_write(w->path, &q->c, &(oj_write_options){.seed = q->question.seed, .keep_fills = true},
                         error);
}

const char *oj_question_write(const oj_question *question, const char *path, oj_note *error) {
    writing w = {{.asked = question}, path};
    bool ok = oj_enter(write_question, &w, error);
    oj_arena_free(&w.q.arena);
    oj_conclusion_free(w.q.conclusion ? &w.q.conclusion->shown : NULL);
    return ok ? path : NULL;
}
