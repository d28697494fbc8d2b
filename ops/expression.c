#include "ops/expression.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST = 256 };

typedef struct parser {
    const char *text, *at;
    oj_token *tokens;
    int count;
    oj_variable_fn find;
    void *context;
    oj_error *error;
} parser;

static bool accept(parser *p, const char *symbol) {
    while (*p->at == ' ') p->at++;
    bool found = strncmp(p->at, symbol, strlen(symbol)) == 0;
    if (found) p->at += strlen(symbol);
    return found;
}

static bool emit(parser *p, oj_token token) {
    p->tokens[p->count++] = token;
    return true;
}

static bool unexpected(const parser *p, const char *what) {
    return oj_fail(p->error, "expected %s at character %d of the expression", what,
                   (int)(p->at - p->text) + 1);
}

static bool parse_sum(parser *p);

static bool parse_atom(parser *p) {
    if (accept(p, "(")) return parse_sum(p) && (accept(p, ")") || unexpected(p, "\")\""));
    if (isdigit((unsigned char)*p->at) || *p->at == '.') {
        char *end;
        double number = strtod(p->at, &end);
        if (end == p->at) return unexpected(p, "a number");
        p->at = end;
        return emit(p, (oj_token){'0', .number = number});
    }
    char name[LONGEST + 1] = "";
    for (int i = 0; isalnum((unsigned char)*p->at) || *p->at == '_'; i++) name[i] = *p->at++;
    if (!*name) return unexpected(p, "a number or a name");
    int variable = p->find(p->context, name, p->error);
    return variable >= 0 && emit(p, (oj_token){'x', variable});
}

/* A power binds more tightly than a sign before it, as in Python. */
static bool parse_factor(parser *p) {
    if (accept(p, "-")) return parse_factor(p) && emit(p, (oj_token){'~'});
    if (!parse_atom(p)) return false;
    return !(accept(p, "^") || accept(p, "**")) || (parse_factor(p) && emit(p, (oj_token){'^'}));
}

static bool parse_product(parser *p) {
    bool ok = parse_factor(p);
    while (ok && (accept(p, "*") || accept(p, "/"))) {
        char kind = p->at[-1];
        if (kind == '/' && accept(p, "/")) kind = 'f';
        ok = parse_factor(p) && emit(p, (oj_token){kind});
    }
    return ok;
}

static bool parse_sum(parser *p) {
    bool ok = parse_product(p);
    while (ok && (accept(p, "+") || accept(p, "-"))) {
        char kind = p->at[-1];
        ok = parse_product(p) && emit(p, (oj_token){kind});
    }
    return ok;
}

bool oj_expression_parse(oj_arena *arena, const char *text, oj_variable_fn find, void *context,
                         oj_expression *out, oj_error *error) {
    size_t length = strlen(text);
    if (length > LONGEST)
        return oj_fail(error, "an expression has %zu bytes, expected at most %d", length, LONGEST);
    parser p = {text, text, OJ_NEW(arena, oj_token, length), 0, find, context, error};
    if (!parse_sum(&p)) return false;
    *out = (oj_expression){oj_copy_text(arena, text), p.tokens, p.count};
    return !*p.at || unexpected(&p, "one of + - * / // ^");
}

oj_expression oj_expression_of_number(oj_arena *arena, double number) {
    oj_token *token = OJ_NEW(arena, oj_token, 1);
    *token = (oj_token){'0', .number = number};
    return (oj_expression){oj_format(arena, "%g", number), token, 1};
}

static double apply(char kind, double a, double b) {
    switch (kind) {
    case '+': return a + b;
    case '-': return a - b;
    case '*': return a * b;
    case '/': return a / b;
    case 'f': return floor(a / b);
    default: return pow(a, b);
    }
}

/* Of the operand that ends just before `*end`, which is moved to its start. */
static double operand_value(const oj_token **end, const double *variables) {
    const oj_token *token = --*end;
    if (token->kind == '0') return token->number;
    if (token->kind == 'x') return variables[token->variable];
    double last = operand_value(end, variables);
    return token->kind == '~' ? -last : apply(token->kind, operand_value(end, variables), last);
}

double oj_expression_value(const oj_expression *e, const double *variables) {
    const oj_token *end = e->tokens + e->count;
    return operand_value(&end, variables);
}

bool oj_expression_solve(const oj_expression *e, double value, double *variables) {
    int unknown = -1;
    for (const oj_token *token = e->tokens; token < e->tokens + e->count; token++) {
        if (token->kind != 'x' || !isnan(variables[token->variable])) continue;
        if (unknown >= 0 && unknown != token->variable) return false;
        unknown = token->variable;
    }
    if (unknown < 0) return false;
    variables[unknown] = 0;
    double at_zero = oj_expression_value(e, variables);
    variables[unknown] = 1;
    variables[unknown] = round((value - at_zero) / (oj_expression_value(e, variables) - at_zero));
    if (isfinite(variables[unknown]) && variables[unknown] >= 0) return true;
    variables[unknown] = NAN;
    return false;
}
