#include "harness/check/explain.h"

#include "base/random.h"
#include "harness/case/npy.h"
#include "harness/check/call_text.h"
#include "judge/diagnosis.h"
#include "judge/place.h"
#include "reports/output.h"

#include <ctype.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LONGEST_NAME = 160 };

bool oj_make_folder(const char *path, oj_error *error) {
    char partial[PATH_MAX];
    for (size_t end = 1; end <= strlen(path) && end < sizeof partial; end++) {
        if (path[end] && path[end] != '/') continue;
        snprintf(partial, end + 1, "%s", path);
        if (mkdir(partial, 0777) != 0 && errno != EEXIST)
            return oj_fail(error, "cannot create the folder %s: %s", partial, strerror(errno));
    }
    return access(path, W_OK | X_OK) == 0 ||
           oj_fail(error, "cannot write to the folder %s: %s", path, strerror(errno));
}

/* Any text as a file name. The hash keeps apart two that differ only in what was replaced or cut. */
static const char *file_name(oj_arena *arena, const char *text) {
    char *name = oj_format(arena, "%.*s", LONGEST_NAME, text);
    for (char *c = name; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr("=-", *c)) *c = '_';
    return strcmp(name, text) == 0 ? name
                                   : oj_format(arena, "%s-%08x", name, (unsigned)oj_random_key(0, text));
}

/* The check's folder; under it one for a step, and one for a probe, since their data differ. */
static const char *folder_of(const oj_check *check, oj_arena *arena, const oj_finding *finding) {
    const char *path = oj_format(arena, "%s/%s", check->settings->dump, file_name(arena, check->result->id));
    if (finding->step) path = oj_format(arena, "%s/%s", path, file_name(arena, finding->step));
    return finding->probe ? oj_format(arena, "%s/%s", path, oj_probe_names[finding->probe]) : path;
}

static void dump(oj_check *check, const oj_finding *finding, const char *name, const char *suffix,
                 const oj_array *array) {
    if (!check->settings->dump || check->aborted || !array->data) return;
    oj_arena arena = {0};
    const char *folder = folder_of(check, &arena, finding);
    check->aborted = !oj_make_folder(folder, check->error) ||
                     !oj_npy_write(oj_format(&arena, "%s/%s%s.npy", folder, name, suffix), array,
                                   check->settings->rule, check->error);
    oj_arena_free(&arena);
}

void oj_dump_call(oj_check *check, const oj_oracle *oracle, const oj_array *got, const oj_finding *finding) {
    if (!check->settings->dump) return;
    const oj_op *op = oracle->p->op;
    oj_arena arena = {0};
    for (int i = 0; i < op->input_count; i++) dump(check, finding, op->inputs[i].name, "", &oracle->in[i]);
    for (int i = 0; i < op->output_count; i++)
        dump(check, finding, oj_upstream_name(&arena, op, i), "", &oracle->upstream[i]);
    for (int i = 0; i < oj_result_count(op); i++)
        if (got[i].data) dump(check, finding, oj_result_name(&arena, op, i), "", &got[i]);
    oj_arena_free(&arena);
}

static void put_text(FILE *out, const void *text) {
    fputs(text, out);
}

void oj_dump_trial(const oj_trial *trial, const oj_finding *finding) {
    oj_check *check = trial->check;
    oj_dump_call(check, trial->oracle, trial->got, finding);
    if (!check->settings->dump || check->aborted) return;
    oj_arena arena = {0};
    const char *folder = folder_of(check, &arena, finding), *text = oj_call_text(&arena, trial, finding);
    check->aborted = !oj_make_folder(folder, check->error) ||
                     !oj_write_file_under(check->settings->rule, oj_format(&arena, "%s/call.json", folder),
                                          put_text, text, check->error);
    oj_arena_free(&arena);
}

static const char *diagnose(oj_check *check, const oj_oracle *given, const oj_answers *answers, int result,
                            const oj_judgement *judgement, const oj_survey *survey, oj_arena *scratch) {
    oj_oracle oracle = oj_oracle_derive(scratch, given);
    oracle.arena = NULL;
    const oj_op *op = oracle.p->op;
    oj_array *got = oj_duplicate(scratch, answers->got, sizeof *got * (size_t)oj_result_count(op));
    oj_answers on_host = *answers;
    on_host.got = got;
    if (!oj_check_to_host(check, oracle.in, op->input_count, scratch) ||
        !oj_check_to_host(check, oracle.upstream, op->output_count, scratch) ||
        !oj_check_to_host(check, got, oj_result_count(op), scratch))
        return NULL;
    oj_text text = {0};
    oj_try_neighbours(&text, &oracle, &on_host, result, judgement);
    if (!text.length) oj_describe_wrong_values(&text, &got[result], survey);
    oj_describe_wrong_places(&text, survey);
    if (!text.length) return NULL;
    text.data[--text.length] = '\0'; /* the last line's end */
    return oj_text_finish(&text, check->records);
}

void oj_explain(oj_check *check, oj_oracle *oracle, const oj_answers *answers, int result,
                const oj_judgement *judgement, oj_finding *finding) {
    const oj_array *got = &answers->got[result];
    /* The heat map takes no memory, but another run of the reference. */
    const bool is_large = finding->total > OJ_MOST_SURVEYED;
    if (check->aborted || (check->settings->terse && !check->settings->dump) ||
        (is_large && !oj_suits_gpu(oracle->p, got->on_gpu)))
        return;
    oj_arena scratch = {0};
    oj_survey survey;
    oj_heat_map *map = oj_heat_map_for(check->records, &got->desc);
    finding->heat_map = map;
    check->aborted = !oj_survey_make(is_large ? NULL : &survey, map, &scratch, oracle, answers, result,
                                     judgement, check->error);
    if (!check->aborted && !is_large) {
        if (!finding->fault)
            finding->diagnosis = diagnose(check, oracle, answers, result, judgement, &survey, &scratch);
        dump(check, finding, finding->tensor, ".expected", &survey.expected);
        dump(check, finding, finding->tensor, ".radius", &survey.radius);
    }
    oj_arena_free(&scratch);
}
