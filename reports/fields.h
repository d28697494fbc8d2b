/* The JSON report's keys. The writer and the reader both walk these tables, so a new member of a
 * record needs one row to survive a merge. */
#ifndef OJ_REPORTS_FIELDS_H
#define OJ_REPORTS_FIELDS_H

#include "reports/report.h"

enum { OJ_REPORT_VERSION = 1 };

typedef enum oj_field_kind {
    OJ_FIELD_TEXT,
    OJ_FIELD_PAIRS, /* "key=value" lines, as an object */
    OJ_FIELD_BOOL,
    OJ_FIELD_INT,
    OJ_FIELD_INT64,
    OJ_FIELD_UINT64,  /* a string of digits from 2^53, where a double may not hold it */
    OJ_FIELD_DOUBLE,  /* "nan", "inf" and "-inf" are strings */
    OJ_FIELD_NAME,    /* an enumeration */
    OJ_FIELD_NAMES,   /* an unsigned with a bit for each name */
    OJ_FIELD_INDEX,   /* of the oj_element that holds it */
    OJ_FIELD_CELLS,   /* of the oj_heat_map that holds it, as a list of rows */
    OJ_FIELD_POINTER, /* a pointer to a record */
    OJ_FIELD_INLINE,  /* the same, with its keys among those of its holder */
    OJ_FIELD_CHAIN,   /* records linked by their first member, as a list */
    OJ_FIELD_ARRAY,   /* a pointer to records, followed by their size_t count */
} oj_field_kind;

typedef struct oj_field {
    const char *key;
    oj_field_kind kind;
    size_t offset;
    bool required; /* others are left out where they are zero */
    const char *const *names;
    const struct oj_record_type *type;
} oj_field;

typedef struct oj_record_type {
    size_t size;
    const oj_field *fields; /* ends with {0} */
} oj_record_type;

extern const oj_record_type oj_report_type, oj_result_type;

/* Each writes one JSON value. */
void oj_put_json_text(FILE *out, const char *text);
void oj_put_json_record(FILE *out, const oj_record_type *type, const void *record);

#endif
