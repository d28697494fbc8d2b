#include "harness/manual/manual.h"

#include <ctype.h>

static const char introduction[] =
    "# Operators\n\n"
    "<!-- Written by scripts/generate from the definitions in ops/. -->\n\n"
    "Names, defaults and meanings are those that PyTorch documents. Where its code departs from the "
    "mathematics, the mathematics stands. `opjudge describe OP` prints one operator's entry, with a case to "
    "start from; [cases.md](cases.md) has the format.\n\n"
    "- Every operator takes f64, f32, f16 and bf16, any strides, and empty tensors where the mathematics "
    "allows them. Its floating inputs share one dtype unless their entry says otherwise.\n"
    "- A backend receives inputs, results and attributes in the order given here. Of the forward tensors, "
    "backward may read only those that are kept for it.\n"
    "- Only `y` carries a gradient back, but in a [defined operator](definitions.md) every floating result "
    "does. Every floating input has one unless its entry says otherwise.\n"
    "- A per-axis attribute takes one number for all axes, or a list.\n"
    "- Without a `fill`, a floating input is uniform from -1 to 1, or as its entry says, and an index takes "
    "every valid value.\n"
    "- Where a result is unspecified, any value passes but a fault does not. The sign of a zero and the "
    "payload of a NaN are not judged.\n\n";

/* Formulas are full of what Markdown would take for emphasis, links, tags or a table's columns. */
static void put_prose(FILE *out, const char *text) {
    bool in_code = false;
    for (const char *c = text; c && *c; c++) {
        bool is_inside_word = c > text && isalnum((unsigned char)c[-1]) && isalnum((unsigned char)c[1]);
        bool is_markup = strchr("*|~$\\", *c) || (*c == '_' && !is_inside_word) ||
                         (*c == '<' && isalpha((unsigned char)c[1])) ||
                         (*c == '(' && c > text && c[-1] == ']');
        in_code ^= *c == '`';
        if (is_markup && !in_code) fputc('\\', out);
        fputc(*c, out);
    }
}

static void put_row(FILE *out, const char *name, int count, const char *const *cells) {
    fprintf(out, "| `%s` |", name);
    for (int i = 0; i < count; i++) {
        fputc(' ', out);
        put_prose(out, cells[i]);
        fputs(" |", out);
    }
    fputc('\n', out);
}

static void put_tensors(FILE *out, oj_arena *arena, const oj_arg_def *defs, bool is_input) {
    for (const oj_arg_def *def = defs; def->name; def++)
        put_row(
            out, def->name, 3,
            (const char *[]){is_input ? "input" : "result", def->doc, oj_arg_traits(arena, def, is_input)});
}

static void put_operator(FILE *out, oj_arena *arena, const oj_op *op) {
    fprintf(out, "\n## %s\n\n", op->name);
    put_prose(out, op->doc ? op->doc : oj_format(arena, "%s.", op->summary));
    if (op->definition) fprintf(out, " Defined by steps: see `opjudge describe %s`.", op->name);
    fputs("\n\n| Tensor | Role | Shape and meaning | Notes |\n|---|---|---|---|\n", out);
    put_tensors(out, arena, op->inputs, true);
    put_tensors(out, arena, op->outputs, false);
    if (op->attrs[0].name) fputs("\n| Attribute | Values | Default | Meaning |\n|---|---|---|---|\n", out);
    for (const oj_attr_def *def = op->attrs; def->name; def++)
        put_row(out, def->name, 3,
                (const char *[]){oj_attr_values(arena, def), oj_attr_default(def), def->doc});
}

void oj_print_manual(FILE *out, const oj_op_table *ops) {
    oj_arena arena = {0};
    fprintf(out, "%s| Operator | Computes |\n|---|---|\n", introduction);
    for (int i = 0; i < ops->count; i++) {
        const oj_op *op = ops->ops[i];
        size_t length = strlen(op->summary);
        fprintf(out, "| [`%s`](#%s) | ", op->name, op->name);
        put_prose(out,
                  oj_format(&arena, "%.*s", (int)length - (op->summary[length - 1] == '.'), op->summary));
        fputs(" |\n", out);
    }
    for (int i = 0; i < ops->count; i++) put_operator(out, &arena, ops->ops[i]);
    oj_arena_free(&arena);
}
