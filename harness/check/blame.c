#include "harness/check/blame.h"

#include <stdlib.h>

/* A copy of the check as it was before it ran. */
static oj_check blank(const oj_check *check, oj_result *result) {
    const oj_result *old = check->result;
    *result = (oj_result){.id = old->id,
                          .case_name = old->case_name,
                          .op = old->op,
                          .backend = old->backend,
                          .variant = old->variant};
    return (oj_check){.settings = check->settings,
                      .case_data = check->case_data,
                      .worker = check->worker,
                      .variant = check->variant,
                      .result = result,
                      .records = check->records,
                      .tensors = check->tensors,
                      .outcome.backend = check->outcome.backend,
                      .error = check->error};
}

/* Whether a run shows again what the check's first one did: a fault, or else at least a mismatch. */
static bool recurs(const oj_check *check, const oj_result *again) {
    return again->fault || (!check->result->fault && again->verdict == OJ_MISMATCH);
}

size_t oj_run_first(oj_check *check) {
    size_t history = oj_process_runs(&check->worker->process) ? check->worker->history_count : 0;
    oj_check_run(check);
    return history;
}

void oj_remember(const oj_check *check, const oj_recipe *recipe) {
    oj_worker *worker = check->worker;
    if (check->worker_replaced) return; /* a replay would end the worker that it is to damage */
    if (!recipe || !oj_process_runs(&worker->process) || check->result->verdict == OJ_UNSUPPORTED) return;
    worker->history =
        oj_grow(worker->history, worker->history_count, &worker->history_capacity, sizeof *worker->history);
    worker->history[worker->history_count++] = (oj_past_check){*recipe, check->variant};
}

/* Runs an earlier check, or with null the victim itself, for its effect alone. An earlier check
 * counts as failed only if the worker did not outlive it, as it did the first time. */
static bool fails_in_replay(oj_check *victim, const oj_past_check *past) {
    oj_arena arena = {0};
    oj_settings settings = *victim->settings;
    settings.dump = NULL;
    settings.terse = true;
    oj_result result;
    oj_check check = blank(victim, &result);
    check.settings = &settings;
    check.records = check.tensors = &arena;
    oj_case c;
    oj_case_data case_data = {.c = &c, .seed = victim->case_data->seed};
    if (past) {
        check.case_data = &case_data;
        check.variant = past->variant;
        check.aborted = !past->recipe.make(past->recipe.context, past->recipe.number, &case_data.arena, &c,
                                           check.error) ||
                        !oj_case_data_fill(&case_data, settings.probes, check.error);
    }
    if (!check.aborted) oj_check_run(&check);
    victim->aborted |= check.aborted;
    oj_arena_free(&case_data.arena);
    oj_arena_free(&arena);
    return past ? result.fault && check.worker_replaced : recurs(victim, &result);
}

static bool leave_damage(oj_check *victim, const oj_past_check *history, size_t begin, size_t end) {
    oj_process_stop(&victim->worker->process);
    for (size_t i = begin; i < end && !victim->aborted; i++)
        if (fails_in_replay(victim, &history[i])) return true;
    return !victim->aborted && fails_in_replay(victim, NULL);
}

/* Damage tends to be recent, so the search goes back in blocks that double, and then halves the
 * block that has it. All of it costs at most about twice what the history did. */
static const oj_past_check *find_culprit(oj_check *victim, const oj_past_check *history, size_t count) {
    size_t begin = count, end = count;
    for (size_t length = 1; begin == end || !leave_damage(victim, history, begin, end); length *= 2) {
        if (begin == 0 || victim->aborted) return NULL;
        end = begin;
        begin = end > length ? end - length : 0;
    }
    bool shown = true;
    while (end - begin > 1 && !victim->aborted) {
        size_t middle = begin + (end - begin) / 2;
        shown = leave_damage(victim, history, middle, end);
        *(shown ? &begin : &end) = middle;
    }
    return shown || leave_damage(victim, history, begin, end) ? &history[begin] : NULL;
}

static oj_finding *gravest_finding(const oj_result *result) {
    oj_finding *finding = result->findings;
    while (finding->verdict != result->verdict) finding = finding->next;
    return finding;
}

/* Neither a race nor a signal from outside is an earlier check's doing, and neither can be replayed. */
static bool may_be_damage(const oj_finding *fault) {
    bool killed =
        fault->signal && (strcmp(fault->signal, "SIGKILL") == 0 || strcmp(fault->signal, "SIGTERM") == 0);
    return !killed && fault->fault != OJ_FAULT_NONDETERMINISTIC;
}

oj_finding *oj_confirm(oj_check *check, size_t history_count, oj_past_check *culprit) {
    oj_worker *worker = check->worker;
    oj_finding *fault = gravest_finding(check->result);
    oj_process_stop(&worker->process);
    oj_result result;
    oj_check alone = blank(check, &result);
    oj_check_run(&alone);
    check->aborted = alone.aborted;

    const oj_past_check *found = NULL;
    bool came_back = recurs(check, &result);
    if (!came_back && !check->aborted && may_be_damage(fault) && history_count) {
        /* A new process resets only the count, and replays add nothing to the history. */
        size_t most = check->settings->most_replayed;
        size_t passed_over = most && history_count > most ? history_count - most : 0;
        found = find_culprit(check, worker->history + passed_over, history_count - passed_over);
        oj_process_stop(&worker->process);
    }
    if (came_back || found) {
        *check->result = result;
        check->outcome = alone.outcome;
    } else {
        for (oj_finding *finding = fault; finding; finding = finding->next)
            finding->not_reproduced = finding->verdict == fault->verdict;
    }
    if (!found) return NULL;
    *culprit = *found;
    return fault;
}
