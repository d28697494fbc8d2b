/* What users read about the operators, all made from their definitions. */
#ifndef OJ_HARNESS_MANUAL_MANUAL_H
#define OJ_HARNESS_MANUAL_MANUAL_H

#include "harness/case/case.h"
#include "ops/table.h"

#include <stdio.h>

/* What an input's or a result's flags say: "optional, no gradient". May be empty. */
const char *oj_arg_traits(oj_arena *arena, const oj_arg_def *def, bool is_input);

/* The values that an attribute takes, and its default: "true or false", "required". */
const char *oj_attr_values(oj_arena *arena, const oj_attr_def *def);
const char *oj_attr_default(const oj_attr_def *def);

/* A small, ordinary case of the operator. False where it has no `draw` hook. */
bool oj_example_case(oj_arena *arena, const oj_op *op, oj_case *example);

/* The operator manual, in Markdown. */
void oj_print_manual(FILE *out, const oj_op_table *ops);

/* The JSON Schema of a case file. */
void oj_print_schema(FILE *out, const oj_op_table *ops);

#endif
