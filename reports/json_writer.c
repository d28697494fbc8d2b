/* Streams the report, a check a line: a tree of it would take many times the memory of the run. */
#include "reports/escape.h"
#include "reports/fields.h"
#include "reports/pairs.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

void oj_put_json_text(FILE *out, const char *text) {
    fputc('"', out);
    oj_put_escaped(out, text, OJ_FOR_JSON);
    fputc('"', out);
}

static void put_number(FILE *out, double value, int digits) {
    if (isfinite(value))
        fprintf(out, value == 0 && signbit(value) ? "-0.0" : "%.*g", digits, value);
    else
        oj_put_json_text(out, isnan(value) ? "nan" : value > 0 ? "inf" : "-inf");
}

/* Reads back to the same bits. The exponent keeps a large value from passing for an exact integer. */
static void put_double(FILE *out, double value) {
    char text[32];
    snprintf(text, sizeof text, "%.15g", value);
    if (isfinite(value) && fabs(value) >= 0x1p53)
        fprintf(out, "%.16e", value);
    else
        put_number(out, value, strtod(text, NULL) == value ? 15 : 17);
}

static void put_key(FILE *out, const char **separator, const char *next, const char *key) {
    fputs(*separator, out);
    oj_put_json_text(out, key);
    fputs(": ", out);
    *separator = next;
}

static void put_pairs(FILE *out, const char *lines) {
    oj_arena arena = {0};
    const char *separator = "";
    fputc('{', out);
    for (const oj_pair *pair = oj_line_pairs(lines, &arena); pair->key; pair++) {
        put_key(out, &separator, ", ", pair->key);
        oj_put_json_text(out, pair->value);
    }
    fputc('}', out);
    oj_arena_free(&arena);
}

static void put_names(FILE *out, const char *const *names, unsigned bits) {
    fputc('[', out);
    for (int i = 0, count = 0; names[i]; i++)
        if (bits & OJ_BIT(i)) fprintf(out, "%s\"%s\"", count++ ? ", " : "", names[i]);
    fputc(']', out);
}

static void put_index(FILE *out, const oj_element *element) {
    fputc('[', out);
    for (int i = 0; i < element->rank; i++) fprintf(out, "%s%" PRId64, i ? ", " : "", element->index[i]);
    fputc(']', out);
}

static void put_cells(FILE *out, const oj_heat_map *map) {
    fputc('[', out);
    for (int row = 0; row < map->rows; row++) {
        fputs(row ? ",[" : "[", out);
        for (int column = 0; column < map->columns; column++) {
            if (column) fputc(',', out);
            put_number(out, map->cells[row * map->columns + column], 3);
        }
        fputc(']', out);
    }
    fputc(']', out);
}

static const void *pointer_at(const void *member) {
    const void *pointer;
    memcpy(&pointer, member, sizeof pointer);
    return pointer;
}

static size_t count_after(const void *member) {
    return *(const size_t *)((const char *)member + sizeof(void *));
}

static void put_chain(FILE *out, const oj_record_type *type, const void *record) {
    fputc('[', out);
    for (; record; record = pointer_at(record)) {
        oj_put_json_record(out, type, record);
        if (pointer_at(record)) fputs(", ", out);
    }
    fputc(']', out);
}

static void put_array(FILE *out, const oj_record_type *type, const char *records, size_t count) {
    fputc('[', out);
    for (size_t i = 0; i < count; i++) {
        fputs(i ? ",\n  " : "\n  ", out);
        oj_put_json_record(out, type, records + i * type->size);
    }
    fputc(']', out);
}

static void put_value(FILE *out, const oj_field *field, const void *record) {
    const void *member = (const char *)record + field->offset;
    switch (field->kind) {
    case OJ_FIELD_TEXT: oj_put_json_text(out, pointer_at(member)); break;
    case OJ_FIELD_PAIRS: put_pairs(out, pointer_at(member)); break;
    case OJ_FIELD_BOOL: fputs(*(const bool *)member ? "true" : "false", out); break;
    case OJ_FIELD_INT: fprintf(out, "%d", *(const int *)member); break;
    case OJ_FIELD_INT64: fprintf(out, "%" PRId64, *(const int64_t *)member); break;
    case OJ_FIELD_UINT64:
        fprintf(out, *(const uint64_t *)member >> 53 ? "\"%" PRIu64 "\"" : "%" PRIu64,
                *(const uint64_t *)member);
        break;
    case OJ_FIELD_DOUBLE: put_double(out, *(const double *)member); break;
    case OJ_FIELD_NAME: oj_put_json_text(out, field->names[*(const unsigned *)member]); break;
    case OJ_FIELD_NAMES: put_names(out, field->names, *(const unsigned *)member); break;
    case OJ_FIELD_INDEX: put_index(out, record); break;
    case OJ_FIELD_CELLS: put_cells(out, record); break;
    case OJ_FIELD_INLINE:
    case OJ_FIELD_POINTER: oj_put_json_record(out, field->type, pointer_at(member)); break;
    case OJ_FIELD_CHAIN: put_chain(out, field->type, pointer_at(member)); break;
    case OJ_FIELD_ARRAY: put_array(out, field->type, pointer_at(member), count_after(member)); break;
    }
}

static bool is_set(oj_field_kind kind, const void *member) {
    switch (kind) {
    case OJ_FIELD_BOOL: return *(const bool *)member;
    case OJ_FIELD_INT:
    case OJ_FIELD_NAME:
    case OJ_FIELD_NAMES: return *(const unsigned *)member;
    case OJ_FIELD_INT64:
    case OJ_FIELD_UINT64: return *(const uint64_t *)member;
    case OJ_FIELD_DOUBLE: return *(const double *)member != 0;
    case OJ_FIELD_ARRAY: return count_after(member);
    default: return pointer_at(member);
    }
}

static void put_members(FILE *out, const oj_record_type *type, const void *record, const char **separator,
                        const char *next) {
    for (const oj_field *field = type->fields; field->key; field++) {
        const void *member = (const char *)record + field->offset;
        if (!field->required && !is_set(field->kind, member)) continue;
        if (field->kind == OJ_FIELD_INLINE) {
            put_members(out, field->type, pointer_at(member), separator, next);
        } else {
            put_key(out, separator, next, field->key);
            put_value(out, field, record);
        }
    }
}

void oj_put_json_record(FILE *out, const oj_record_type *type, const void *record) {
    const char *separator = "";
    fputc('{', out);
    put_members(out, type, record, &separator, ", ");
    fputc('}', out);
}

void oj_put_json_report(FILE *out, const void *report) {
    oj_totals totals = oj_report_totals(report);
    fprintf(out, "{\"version\": %d,\n \"summary\": {", OJ_REPORT_VERSION);
    for (int verdict = 0; verdict < OJ_VERDICT_COUNT; verdict++)
        fprintf(out, "%s\"%s\": %zu", verdict ? ", " : "", oj_verdict_names[verdict],
                totals.verdicts[verdict]);
    fprintf(out, "},\n \"failed\": %s", oj_report_fails(report) ? "true" : "false");
    if (totals.no_backward) fprintf(out, ",\n \"no_backward\": %zu", totals.no_backward);
    const char *separator = ",\n ";
    put_members(out, &oj_report_type, report, &separator, separator);
    fputs("}\n", out);
}

bool oj_write_json(const oj_report *report, const char *path, oj_error *error) {
    return oj_write_file(path, oj_put_json_report, report, error);
}
