/* The parts of the reader of defined operators. Each fails with a message in the document's error. */
#ifndef OJ_HARNESS_CASE_DEFINITION_READER_H
#define OJ_HARNESS_CASE_DEFINITION_READER_H

#include "harness/case/read.h"
#include "ops/definition.h"

typedef struct oj_definition_reader {
    oj_reader *reader;
    struct oj_definition_list *list; /* of the operators that are read together */
    const cJSON *node;
    oj_op *op;
    oj_definition *definition;
    oj_arg_def *inputs;
    oj_attr_def *attrs; /* their kinds follow from their uses */
    const char *sizes[OJ_MOST_SIZES];
    const char **names; /* by tensor, ending with null */
    size_t name_capacity;
    void *by_name; /* a tree of tsearch */
} oj_definition_reader;

/* read_definitions.c. The operator that a step names, which is read first if it stands later in the list. */
bool oj_read_step_op(oj_definition_reader *d, const cJSON *step, const oj_op **op);

/* read_signature.c. The attributes' defaults come last, since the steps decide their kinds. */
bool oj_read_attr_names(oj_definition_reader *d);
bool oj_read_defined_inputs(oj_definition_reader *d);
bool oj_read_defined_results(oj_definition_reader *d);
bool oj_read_attr_defaults(oj_definition_reader *d);

/* read_defined_steps.c */
bool oj_read_defined_steps(oj_definition_reader *d);

/* read_terms.c. A number, an expression or {"attr": NAME}. In a shape, a new name is a size. */
typedef enum oj_term_use { OJ_IN_SHAPE, OJ_AS_INTEGER, OJ_AS_NUMBER } oj_term_use;
bool oj_read_expression(oj_definition_reader *d, const cJSON *node, oj_term_use use, oj_expression *out);
bool oj_read_term_list(oj_definition_reader *d, const cJSON *node, oj_term_use use, oj_terms *out);
bool oj_read_attr_reference(oj_definition_reader *d, const cJSON *node, int *attr);

/* Gives the next tensor a name, or with `tensor` from 0 up, that one another. */
bool oj_name_tensor(oj_definition_reader *d, const cJSON *node, const char *name, int tensor);
int oj_find_tensor(const oj_definition_reader *d, const char *name); /* or -1 */
bool oj_read_tensor_name(oj_definition_reader *d, const cJSON *node, int *tensor);

#endif
