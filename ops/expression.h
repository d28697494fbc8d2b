/* Arithmetic on a definition's sizes and attributes, such as "D / 2" or "1 - beta ^ step". */
#ifndef OJ_OPS_EXPRESSION_H
#define OJ_OPS_EXPRESSION_H

#include "base/arena.h"

/* In postfix order. */
typedef struct oj_token {
    char kind; /* '0' a number, 'x' a variable, '~' a negation, 'f' a floor division, or one of + - * / ^ */
    int variable;
    double number;
} oj_token;

typedef struct oj_expression {
    const char *text;
    const oj_token *tokens;
    int count;
} oj_expression;

/* The number of the variable of that name, or -1 with a message. */
typedef int (*oj_variable_fn)(void *context, const char *name, oj_error *error);

bool oj_expression_parse(oj_arena *arena, const char *text, oj_variable_fn find, void *context,
                         oj_expression *out, oj_error *error);
oj_expression oj_expression_of_number(oj_arena *arena, double number);

double oj_expression_value(const oj_expression *e, const double *variables);

/* A variable that is NaN is unknown. Where just one of those occurs, and linearly, sets it so that the
 * expression has that value. */
bool oj_expression_solve(const oj_expression *e, double value, double *variables);

#endif
