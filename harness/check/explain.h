/* What helps a user with a finding: the heat map, the diagnosis, and the files of --dump. */
#ifndef OJ_HARNESS_CHECK_EXPLAIN_H
#define OJ_HARNESS_CHECK_EXPLAIN_H

#include "harness/check/trial.h"

/* For a finding on one judged result. A failure aborts the check. */
void oj_explain(oj_check *check, oj_oracle *oracle, const oj_answers *answers, int result,
                const oj_judgement *judgement, oj_finding *finding);

/* Writes the call's inputs, and the results in `got` that have data. A failure aborts the check. */
void oj_dump_call(oj_check *check, const oj_oracle *oracle, const oj_array *got, const oj_finding *finding);

/* The same for a trial, with a description of its call. */
void oj_dump_trial(const oj_trial *trial, const oj_finding *finding);

/* Creates the folder, and its parents. */
bool oj_make_folder(const char *path, oj_error *error);

#endif
