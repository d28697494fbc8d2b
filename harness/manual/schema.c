/* The schema is for editors. It describes the plain spelling of a case; `validate` also takes the
 * other spellings, and checks shapes. In the templates a single quote stands for a double one. */
#include "harness/manual/manual.h"

#include "base/json.h"
#include "reports/result.h"

#define REF(name) "{'$ref': '#/$defs/" name "'}"
#define LIST_OF(items) "{'type': 'array', 'items': " items "}"
#define VALUES_OF(items) "{'type': 'array', 'minItems': 1, 'uniqueItems': true, 'items': " items "}"
#define STAR_OR(items) "{'anyOf': [{'const': '*'}, " VALUES_OF(items) "]}"
#define CLOSED "'type': 'object', 'additionalProperties': false"

/* clang-format off */
static const char file_schema[] =
    "{\n"
    "'$schema': 'https://json-schema.org/draft/2020-12/schema',\n"
    "'title': 'opjudge case file',\n"
    "'$comment': 'Written by scripts/generate from the definitions in ops/.',\n"
    "'if': {'type': 'array'},\n"
    "'then': " LIST_OF("{'allOf': [" REF("case") ", " REF("known_case") "]}") ",\n"
    "'else': {'if': {'anyOf': [{'required': ['op']}, {'required': ['steps']}]}, \n"
    "  'then': {'allOf': [" REF("case") ", " REF("known_case") "]}, 'else': " REF("file") "},\n"
    "'$defs': {\n"
    "'file': {" CLOSED ", 'properties': {\n"
    "  '$schema': {'type': 'string'}, 'version': {'const': 1}, 'unfinished': {'type': 'string'},\n"
    "  'operators': " LIST_OF(REF("definition")) ", 'cases': " LIST_OF(REF("case")) "},\n"
    "  'if': {'required': ['operators']},\n"
    "  'else': {'required': ['cases'], 'properties': {'cases': {'items': " REF("known_case") "}}}},\n"
    "'number': {'anyOf': [{'type': 'number'}, {'enum': ['nan', '-nan', 'inf', '-inf', '-0']}]},\n"
    "'element': {'anyOf': [" REF("number") ", {'type': 'boolean'}]},\n"
    "'natural': {'type': 'integer', 'minimum': 0},\n"
    "'size': {'description': 'A size from the matrix.', 'type': 'string', 'pattern': '^[A-Z][^.]*$'},\n"
    "'integer_or_size': {'anyOf': [{'type': 'integer'}, " REF("size") "]},\n"
    "'number_or_size': {'anyOf': [" REF("number") ", " REF("size") "]},\n"
    "'shape': {'type': 'array', 'maxItems': 8, 'items': {'anyOf': [" REF("natural") ", " REF("size") "]}},\n"
    "'pair': {'type': 'array', 'minItems': 2, 'maxItems': 2, 'items': {'type': 'number'}},\n"
    "'data': {'anyOf': [" REF("element") ", " LIST_OF(REF("data")) "]},\n"
    "'grads': {'description': 'The inputs whose gradients are wanted.', 'type': ['array', 'null'],\n"
    "  'uniqueItems': true, 'items': {'type': 'string'}},\n";

static const char tensor_schema[] =
    "'set': {'description': 'Overwrites elements: [position, value] or [position, value, count].',\n"
    "  'type': 'array', 'items': {'type': 'array', 'minItems': 2, 'maxItems': 3,\n"
    "  'prefixItems': [{'type': 'integer'}, " REF("number") ", " REF("natural") "]}},\n"
    "'fill': {'type': ['object', 'null'], 'additionalProperties': false, 'properties': {\n"
    "  'uniform': {'description': '[low, high]', '$ref': '#/$defs/pair'},\n"
    "  'normal': {'description': '[mean, standard deviation]', '$ref': '#/$defs/pair'},\n"
    "  'integers': {'description': '[low, high], inclusive', '$ref': '#/$defs/pair', 'items': {'type': 'integer'}},\n"
    "  'ramp': {'description': '[start, step]', '$ref': '#/$defs/pair'},\n"
    "  'const': " REF("element") ",\n"
    "  'choice': {'type': 'array', 'minItems': 1, 'items': " REF("element") "},\n"
    "  'scale': {'type': 'number'}, 'set': " REF("set") "},\n"
    "  'dependentRequired': {'scale': ['integers']}},\n"
    "'values': {'properties': {\n"
    "  'shape': " REF("shape") ", 'dtype': " REF("dtype") ",\n"
    "  'fill': " REF("fill") ", 'set': " REF("set") ", 'data': " REF("data") ",\n"
    "  'file': {'description': 'A .npy, .safetensors, .npz or .pt file, relative to the case file.', 'type': 'string'},\n"
    "  'key': {'description': 'The tensor, where the file has several.', 'type': ['string', 'null']}}},\n"
    "'input': {'type': ['object', 'null'], '$ref': '#/$defs/values', 'unevaluatedProperties': false, 'properties': {\n"
    "  'layout': " REF("layout") ", 'offset': " REF("natural") ",\n"
    "  'strides': " LIST_OF(REF("natural")) "}},\n"
    "'result': {'type': 'object', '$ref': '#/$defs/values', 'unevaluatedProperties': false, 'properties': {\n"
    "  'resolution': {'description': 'Widens the bound, for values from a printout.', 'type': 'number', 'minimum': 0}}},\n"
    "'observation': {'type': 'object', 'additionalProperties': " REF("result") ",\n"
    "  'properties': {'arithmetic': " LIST_OF(REF("declaration")) "}},\n";

static const char matrix_schema[] =
    "'matrix': {'description': 'Every combination is run.', 'type': 'object',\n"
    "  'properties': {\n"
    "    'dtype': " STAR_OR(REF("floating_dtype")) ",\n"
    "    'grads': " VALUES_OF(REF("grads")) "},\n"
    "  'patternProperties': {\n"
    "    '^[A-Z][^.]*$': " VALUES_OF(REF("number")) ",\n"
    "    '[.]layout$': " STAR_OR(REF("layout")) ",\n"
    "    '[.]dtype$': " STAR_OR(REF("dtype")) ",\n"
    "    '[.]present$': " STAR_OR("{'type': 'boolean'}") ",\n"
    "    '[.]fill$': " VALUES_OF(REF("fill")) "},\n"
    "  'additionalProperties': " STAR_OR("true") "},\n"
    "'common_matrix_key': {'pattern': '^(dtype|grads|[A-Z][^.]*)$'},\n";

static const char case_schema[] =
    "'case': {" CLOSED ", 'properties': {\n"
    "  '$schema': {'type': 'string'}, 'version': {'const': 1},\n"
    "  'name': {'description': 'Unique in a run.', 'type': 'string', 'minLength': 1},\n"
    "  'op': " REF("op") ", 'attrs': {'type': 'object'}, 'dtype': " REF("floating_dtype") ",\n"
    "  'inputs': {'type': 'object', 'additionalProperties': " REF("input") "},\n"
    "  'grads': " REF("grads") ", 'matrix': " REF("matrix") ",\n"
    "  'observed': {'description': 'Results recorded elsewhere, by label.', 'type': 'object',\n"
    "    'additionalProperties': " REF("observation") "},\n"
    "  'expect': {'description': 'The call is invalid and must be refused.', 'const': 'reject'},\n"
    "  'steps': {'type': 'array', 'minItems': 1, 'items': " REF("step") "},\n"
    "  'backward': {'description': 'The result of a step that the gradients start from.', 'type': 'string'},\n"
    "  'seed': {'anyOf': [" REF("natural") ", {'type': 'string', 'pattern': '^[0-9]+$'}]},\n"
    "  'opset': {'description': 'The ONNX opset at which ONNX Runtime runs it.', 'type': 'integer', 'minimum': 1},\n"
    "  'operators': " LIST_OF(REF("definition")) ",\n"
    "  'tags': " LIST_OF("{'type': 'string'}") ",\n"
    "  'source': {'type': 'string'}, 'note': {'type': 'string'}},\n"
    "  'oneOf': [{'required': ['op']}, {'required': ['steps']}], 'dependentRequired': {'backward': ['steps']}},\n";

static const char definition_schema[] =
    "'term': {'description': 'A number, an expression in sizes and attributes, or {attr: NAME}.',\n"
    "  'anyOf': [{'type': ['number', 'string', 'boolean']},\n"
    "  {" CLOSED ", 'required': ['attr'], 'properties': {'attr': {'type': 'string'}}}]},\n"
    "'defined_input': {'anyOf': [" LIST_OF(REF("term")) ", {" CLOSED ", 'properties': {\n"
    "  'shape': " LIST_OF(REF("term")) ", 'dtype': {'anyOf': [" REF("dtype") ", {'const': 'compute'}]},\n"
    "  'fill': " REF("fill") ", 'range': {'anyOf': [" REF("term") ", " LIST_OF(REF("term")) "]},\n"
    "  'exempt': " REF("term") ", 'broadcasts': {'type': 'boolean'},\n"
    "  'optional': {'type': 'boolean'}, 'grad': {'type': 'boolean'}}}]},\n"
    "'defined_step': {" CLOSED ", 'required': ['op', 'out'], 'properties': {\n"
    "  'op': " REF("op") ", 'attrs': {'type': 'object'}, 'note': {'type': 'string'},\n"
    "  'in': {'type': 'object', 'additionalProperties': {'anyOf': [" REF("term") ", {'type': 'null'}]}},\n"
    "  'if': {'type': 'object'}, 'unless': {'type': 'object'}, 'else': {'type': 'string'},\n"
    "  'out': {'type': ['string', 'array', 'object']}}},\n"
    "'definition': {" CLOSED ", 'required': ['name', 'steps', 'results'], 'properties': {\n"
    "  'name': {'type': 'string', 'pattern': '^[A-Za-z0-9_.-]+$'},\n"
    "  'summary': {'type': 'string'}, 'note': {'type': 'string'}, 'attrs': {'type': 'object'},\n"
    "  'inputs': {'type': 'object', 'additionalProperties': " REF("defined_input") "},\n"
    "  'steps': {'type': 'array', 'minItems': 1, 'items': " REF("defined_step") "},\n"
    "  'results': " VALUES_OF("{'type': 'string'}") ",\n"
    "  'updates': {'description': 'By input, the result that is written over it.', 'type': 'object',\n"
    "    'additionalProperties': {'type': 'string'}}}},\n";

static const char step_schema[] =
    "'step': {" CLOSED ", 'required': ['op', 'out'], 'properties': {\n"
    "  'op': " REF("op") ", 'attrs': {'type': 'object'}, 'out': {'type': 'string', 'pattern': '^[^.]+$'},\n"
    "  'in': {'type': 'object', 'additionalProperties': {'type': ['string', 'null']}}}},\n"
    "'op': {'anyOf': [" REF("known_op") ", {'type': 'string'}]},\n";

/* A file's own definition may have any name, and hides a known operator of that name. */
static const char known_step_schema[] =
    "'known_step': {'properties': {'op': " REF("known_op") "}, 'allOf': [";
static const char known_case_schema[] =
    "'known_case': {'if': {'required': ['operators']}, 'else': {\n"
    "  'properties': {'op': " REF("known_op") ", 'steps': {'items': " REF("known_step") "}}, 'allOf': [";
/* clang-format on */

OJ_PRINTF(2, 3) static void add(oj_text *text, const char *format, ...) {
    oj_arena scratch = {0};
    va_list args;
    va_start(args, format);
    char *piece = oj_vformat(&scratch, format, args);
    va_end(args);
    for (char *c = piece; (c = strchr(c, '\''));) *c = '"';
    oj_text_add(text, "%s", piece);
    oj_arena_free(&scratch);
}

static void add_enum(oj_text *text, const char *const *names, int most) {
    add(text, "{'enum': [");
    for (int i = 0; names[i] && i < most; i++) add(text, "%s'%s'", i ? ", " : "", names[i]);
    add(text, "]}");
}

static void define_enum(oj_text *text, const char *name, const char *const *names, int most) {
    add(text, "'%s': ", name);
    add_enum(text, names, most);
    add(text, ",\n");
}

static void add_attr(oj_text *text, const oj_attr_def *def) {
    const char *item = def->kind == OJ_ATTR_INT || def->kind == OJ_ATTR_INTS ? REF("integer_or_size")
                                                                             : REF("number_or_size");
    add(text, "\n  '%s': {'description': ", def->name);
    oj_json_add_string(text, def->doc ? def->doc : "");
    add(text, ", 'anyOf': [");
    if (def->kind == OJ_ATTR_ENUM)
        add_enum(text, def->choices, INT32_MAX);
    else
        add(text, "%s", def->kind == OJ_ATTR_BOOL ? "{'type': 'boolean'}" : item);
    if (def->kind == OJ_ATTR_INTS || def->kind == OJ_ATTR_FLOATS) add(text, ", " LIST_OF("%s"), item);
    add(text, ", {'type': 'null'}]}");
}

static void add_names(oj_text *text, const oj_arg_def *defs, const char *prefix, const char *suffix) {
    for (const oj_arg_def *def = defs; def->name; def++) add(text, "%s%s%s", prefix, def->name, suffix);
}

static void add_matrix(oj_text *text, const oj_op *op) {
    add(text, "\n  'matrix': {'propertyNames': {'anyOf': [" REF("common_matrix_key") ", {'pattern': '^((");
    add_names(text, op->inputs, "", "|");
    for (int i = 1; i < op->output_count; i++)
        if (op->outputs[i].flags & OJ_DIFFERENTIABLE) add(text, "grad[.]%s|", op->outputs[i].name);
    add(text, "grad[.]%s)[.](layout|fill|shape|dtype|present)", op->outputs[0].name);
    for (const oj_attr_def *def = op->attrs; def->name; def++) add(text, "|%s", def->name);
    add(text, ")$'}]}, 'properties': {");
    for (const oj_attr_def *def = op->attrs; def->name; def++)
        add(text, "%s\n    '%s': {%s'items': " REF("%s.attrs/properties/%s") "}", def == op->attrs ? "" : ",",
            def->name, oj_choice_count(def) ? "" : "'type': 'array', ", op->name, def->name);
    add(text, "}}");
}

static void define_operator(oj_text *text, const oj_op *op) {
    add(text, "'%s.attrs': {'additionalProperties': false, 'properties': {", op->name);
    for (const oj_attr_def *def = op->attrs; def->name; def++) {
        add_attr(text, def);
        if (def[1].name) add(text, ",");
    }
    add(text, "}},\n'%s.input': {'enum': [", op->name);
    for (const oj_arg_def *def = op->inputs; def->name; def++)
        add(text, "%s'%s'", def == op->inputs ? "" : ", ", def->name);
    add(text,
        "]},\n'%s.step': {'properties': {'attrs': " REF("%s.attrs") ", 'in': {'propertyNames': " REF(
            "%s.input") "}}},\n",
        op->name, op->name, op->name);
    add(text,
        "'%s.case': {'properties': {'attrs': " REF("%s.attrs") ", 'grads': {'items': " REF("%s.input") "},\n",
        op->name, op->name, op->name);
    add(text, "  'inputs': {'propertyNames': {'enum': [");
    add_names(text, op->inputs, "'", "', ");
    for (int i = 1; i < op->output_count; i++)
        if (op->outputs[i].flags & OJ_DIFFERENTIABLE) add(text, "'grad.%s', ", op->outputs[i].name);
    add(text, "'grad.%s'", op->outputs[0].name);
    add(text, "]}},\n  'observed': {'additionalProperties': {'propertyNames': {'enum': [");
    add_names(text, op->outputs, "'", "', ");
    add_names(text, op->inputs, "'grad.", "', ");
    add(text, "'arithmetic']}}},");
    add_matrix(text, op);
    add(text, "}},\n");
}

static void add_conditions(oj_text *text, const oj_op_table *ops, const char *part) {
    for (int i = 0; i < ops->count; i++)
        add(text,
            "%s\n  {'if': {'required': ['op'], 'properties': {'op': {'const': '%s'}}}, 'then': " REF(
                "%s.%s") "}",
            i ? "," : "", ops->ops[i]->name, ops->ops[i]->name, part);
}

void oj_print_schema(FILE *out, const oj_op_table *ops) {
    oj_arena arena = {0};
    oj_text text = {0};
    add(&text, "%s%s%s", file_schema, tensor_schema, matrix_schema);
    define_enum(&text, "dtype", oj_dtype_names, OJ_DTYPE_COUNT);
    define_enum(&text, "floating_dtype", oj_dtype_names, OJ_BF16 + 1);
    define_enum(&text, "layout", oj_layout_names, INT32_MAX);
    define_enum(&text, "declaration", oj_arithmetic_names, INT32_MAX);
    add(&text, "%s%s%s%s", case_schema, step_schema, definition_schema, known_case_schema);
    add_conditions(&text, ops, "case");
    add(&text, "]}},\n%s", known_step_schema);
    add_conditions(&text, ops, "step");
    add(&text, "]},\n");
    for (int i = 0; i < ops->count; i++) define_operator(&text, ops->ops[i]);
    add(&text, "'known_op': ");
    add_enum(&text, oj_table_names(ops, &arena), INT32_MAX);
    add(&text, "\n}}\n");
    fputs(oj_text_finish(&text, &arena), out);
    oj_arena_free(&arena);
}
