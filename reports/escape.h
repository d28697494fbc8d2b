/* Case names and a backend's output can hold any bytes. These keep them text wherever they go. */
#ifndef OJ_REPORTS_ESCAPE_H
#define OJ_REPORTS_ESCAPE_H

#include <stdio.h>

typedef enum oj_destination {
    OJ_FOR_TERMINAL,       /* one line: a control character or a stray byte is shown as \xNN */
    OJ_FOR_TERMINAL_LINES, /* the same, but newlines and tabs stay */
    OJ_FOR_XML,            /* as that, with entities; for text and attribute values */
    OJ_FOR_JSON,           /* the inside of a string, safe in an HTML script element too */
} oj_destination;

/* Always writes valid UTF-8. */
void oj_put_escaped(FILE *out, const char *text, oj_destination destination);
void oj_put_escaped_bytes(FILE *out, const char *text, size_t count, oj_destination destination);

#endif
