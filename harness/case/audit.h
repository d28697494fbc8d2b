/* Checks of the values that a tensor will have, made without generating them. */
#ifndef OJ_HARNESS_CASE_AUDIT_H
#define OJ_HARNESS_CASE_AUDIT_H

#include "harness/case/case.h"

/* An integer dtype holds every value, and given values agree wherever the strides overlap. */
bool oj_audit_values(const oj_tensor_spec *spec, oj_error *error);

typedef enum oj_validity { OJ_ALWAYS_VALID, OJ_VALID_BY_CHANCE, OJ_NEVER_VALID } oj_validity;

/* Of an OJ_INDEX input of a valid problem, over all seeds. The error names an invalid value. */
oj_validity oj_audit_indices(const oj_problem *p, int input, const oj_tensor_spec *spec, oj_error *error);

#endif
