/* The "operators" of a file: a table of defined operators, which may use one another in any order. */
#include "harness/case/definition_reader.h"

#include <ctype.h>
#include <search.h>
#include <stdlib.h>

enum { MOST_OPERATORS = 1000, LONGEST_NAME = 100 };

typedef struct oj_definition_list {
    oj_reader *reader;
    oj_op_table *table;
    bool shipped;
    oj_op *ops;
    const cJSON **nodes;
    bool *started;
    int depth; /* of the definitions that are being read */
} oj_definition_list;

static bool read_definition(oj_definition_list *list, int position);

static bool too_deep(const oj_json *json, const cJSON *node) {
    return oj_json_fail(json, node, "definitions are nested more than %d deep", OJ_MOST_NESTING);
}

/* Within a definition its own name means the operator that it hides, if there is one. */
bool oj_read_step_op(oj_definition_reader *d, const cJSON *step, const oj_op **op) {
    oj_definition_list *list = d->list;
    oj_json *json = d->reader->json;
    const cJSON *node = oj_json_member(step, "op");
    if (!oj_read_op(d->reader, list->table, step, op)) return false;
    const oj_op *hidden = *op == d->op ? oj_table_find(list->table->under, d->op->name) : NULL;
    if (hidden) *op = hidden;
    for (int i = 0; i < list->table->count; i++) {
        if (*op != &list->ops[i] || (*op)->definition) continue;
        if (list->started[i])
            return oj_json_fail(json, node, "%s is defined through itself, which is a cycle", (*op)->name);
        if (list->depth == OJ_MOST_NESTING) return too_deep(json, node);
        const char *context = json->context;
        if (!read_definition(list, i)) return false;
        json->context = context;
    }
    if ((*op)->definition)
        d->definition->depth = (int)oj_max(d->definition->depth, (*op)->definition->depth + 1);
    return d->definition->depth <= OJ_MOST_NESTING || too_deep(json, node);
}

static void add_json(oj_text *text, const cJSON *node, int depth) {
    if (cJSON_IsString(node)) oj_json_add_string(text, node->valuestring);
    if (cJSON_IsNumber(node)) oj_json_add_number(text, node->valuedouble);
    if (cJSON_IsBool(node) || cJSON_IsNull(node))
        oj_text_add(text, cJSON_IsNull(node) ? "null" : cJSON_IsTrue(node) ? "true" : "false");
    if (!cJSON_IsArray(node) && !cJSON_IsObject(node)) return;
    oj_text_add(text, cJSON_IsArray(node) ? "[" : "{");
    for (const cJSON *item = node->child; item; item = item->next) {
        bool has_line = depth == 0 || (depth == 1 && cJSON_IsArray(node) && cJSON_IsObject(item));
        if (item != node->child) oj_text_add(text, has_line ? "," : ", ");
        if (has_line) oj_text_add(text, "\n%*s", 4 + 2 * depth, "");
        if (cJSON_IsObject(node)) {
            oj_json_add_string(text, item->string);
            oj_text_add(text, ": ");
        }
        add_json(text, item, depth + 1);
    }
    oj_text_add(text, cJSON_IsArray(node) ? "]" : "}");
}

static const char *printable(oj_arena *arena, const char *text) {
    char *copy = oj_copy_text(arena, text);
    for (char *c = copy; *c; c++)
        if (iscntrl((unsigned char)*c)) *c = ' ';
    return copy;
}

static bool read_words(oj_definition_reader *d) {
    oj_reader *r = d->reader;
    const char *summary = "A defined operator", *doc = NULL;
    if (!oj_json_text(r->json, oj_json_member(d->node, "summary"), &summary) ||
        !oj_json_text(r->json, oj_json_member(d->node, "note"), &doc))
        return false;
    d->op->summary = printable(r->arena, summary);
    d->op->doc = doc ? printable(r->arena, doc) : NULL;
    return true;
}

static void finish(oj_definition_reader *d) {
    oj_arena *arena = d->reader->arena;
    oj_definition *definition = d->definition;
    oj_text text = {0};
    add_json(&text, d->node, 0);
    definition->text = oj_text_finish(&text, arena);
    definition->sizes = oj_duplicate(arena, d->sizes, sizeof *d->sizes * (size_t)definition->size_count);
    definition->tensor_names =
        oj_duplicate(arena, d->names, sizeof *d->names * (size_t)definition->tensor_count);
    oj_define(d->op, definition);
}

static void keep(void *entry) {
    (void)entry; /* it is in the arena */
}

static bool read_definition(oj_definition_list *list, int position) {
    oj_reader *r = list->reader;
    oj_definition_reader d = {r, list, list->nodes[position], &list->ops[position],
                              OJ_NEW(r->arena, oj_definition, 1)};
    *d.definition = (oj_definition){.shipped = list->shipped, .depth = 1};
    r->json->context = oj_format(r->arena, "operator \"%s\"", d.op->name);
    list->started[position] = true;
    list->depth++;
    bool ok = read_words(&d) && oj_read_attr_names(&d) && oj_read_defined_inputs(&d) &&
              oj_read_defined_steps(&d) && oj_read_defined_results(&d) && oj_read_attr_defaults(&d);
    if (ok) finish(&d);
    list->depth--;
    tdestroy(d.by_name, keep);
    free(d.names);
    return ok;
}

/* The name goes into check ids and into a backend's list of operators. */
static bool declare(oj_definition_list *list, const cJSON *node) {
    static const char *const keys[] = {"name",  "summary", "note",    "inputs", "attrs",
                                       "steps", "results", "updates", NULL};
    const oj_json *json = list->reader->json;
    const cJSON *name_node;
    const char *name = "";
    if (!oj_json_object(json, node, keys) || !oj_json_require(json, node, "name", &name_node) ||
        !oj_json_text(json, name_node, &name))
        return false;
    bool plain = *name && strlen(name) <= LONGEST_NAME && strcmp(name, "steps") != 0;
    for (const char *c = name; *c && plain; c++) plain = isalnum((unsigned char)*c) || strchr("_.-", *c);
    if (!plain)
        return oj_json_fail(
            json, name_node,
            "%s cannot name an operator; expected 1 to %d letters, digits or any of _ . -, and not \"steps\"",
            oj_quoted(name).text, LONGEST_NAME);
    oj_op_table *table = list->table;
    if (oj_table_find(&(oj_op_table){NULL, table->ops, table->count}, name))
        return oj_json_fail(json, name_node, "the operator %s is defined twice", name);
    list->nodes[table->count] = node;
    list->ops[table->count].name = oj_copy_text(list->reader->arena, name);
    table->ops[table->count] = &list->ops[table->count];
    table->count++;
    return true;
}

bool oj_read_definitions(oj_arena *arena, oj_json *json, const cJSON *operators, bool shipped,
                         const oj_op_table **table) {
    if (!operators) return true;
    if (!oj_json_list(json, operators)) return false;
    int count = cJSON_GetArraySize(operators);
    if (count > MOST_OPERATORS)
        return oj_json_fail(json, operators, "there are %d operators, expected at most %d", count,
                            MOST_OPERATORS);
    oj_reader reader = {.json = json, .arena = arena, .source = OJ_NEW(arena, oj_source, 1)};
    oj_definition_list list = {&reader,
                               OJ_NEW(arena, oj_op_table, 1),
                               shipped,
                               OJ_NEW(arena, oj_op, count),
                               OJ_NEW(arena, const cJSON *, count),
                               OJ_NEW(arena, bool, count)};
    *list.table = (oj_op_table){*table, OJ_NEW(arena, const oj_op *, count)};
    const char *context = json->context;
    for (const cJSON *node = operators->child; node; node = node->next)
        if (!declare(&list, node)) return false;
    for (int i = 0; i < count; i++)
        if (!list.started[i] && !read_definition(&list, i)) return false;
    json->context = context;
    json->error->text[0] = '\0'; /* what a term was not, before it was read as something else */
    *table = list.table;
    return true;
}
