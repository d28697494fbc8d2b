/* Strings and numbers as JSON text, for files and for messages. */
#include "base/json.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_QUOTE = 200 };

/* Adds whole characters until `limit` bytes are used, and returns the rest of the string. */
static const char *add_escaped(oj_text *text, const char *string, size_t limit) {
    for (size_t start = text->length; *string && text->length - start < limit;) {
        uint32_t c;
        int length = oj_utf8_decode((const unsigned char *)string, 4, &c); /* stops at the terminator */
        if (length == 0)
            oj_text_add(text, "\\ufffd");
        else if (c == '"' || c == '\\' || c == '\n')
            oj_text_add(text, "\\%c", c == '\n' ? 'n' : (char)c);
        else if (c < ' ' || (c >= 0x7f && c < 0xa0))
            oj_text_add(text, "\\u%04x", c);
        else
            oj_text_add_bytes(text, string, (size_t)length);
        string += length ? length : 1;
    }
    return string;
}

void oj_json_add_string(oj_text *text, const char *string) {
    oj_text_add_bytes(text, "\"", 1);
    add_escaped(text, string, SIZE_MAX);
    oj_text_add_bytes(text, "\"", 1);
}

void oj_json_add_number(oj_text *text, double value) {
    if (!isfinite(value) || (value == 0 && signbit(value))) {
        oj_text_add(text, "\"%s%s\"", signbit(value) ? "-" : "", isnan(value) ? "nan" : value ? "inf" : "0");
        return;
    }
    /* From 1e15 an exponent keeps rounded digits from being read as an exact integer. */
    const bool is_large = fabs(value) >= 1e15;
    char digits[32];
    for (int precision = is_large || !isnormal(value) ? 1 : 15; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, is_large ? "%.*e" : "%.*g", precision - is_large, value);
        if (strtod(digits, NULL) == value) break;
    }
    oj_text_add_bytes(text, digits, strlen(digits));
}

static oj_short_text finish_short(oj_text *text) {
    oj_short_text out;
    snprintf(out.text, sizeof out.text, "%s", text->data ? text->data : "");
    free(text->data);
    return out;
}

oj_short_text oj_quoted(const char *string) {
    oj_text text = {0};
    oj_text_add(&text, "\"");
    const char *rest = add_escaped(&text, string, LONGEST_QUOTE);
    oj_text_add(&text, *rest ? "...\"" : "\"");
    return finish_short(&text);
}

oj_short_text oj_json_found(const cJSON *node) {
    if (cJSON_IsString(node)) return oj_quoted(node->valuestring);
    oj_text text = {0};
    if (cJSON_IsNumber(node))
        oj_json_add_number(&text, node->valuedouble);
    else if (cJSON_IsArray(node))
        oj_text_add(&text, node->child ? "a list of %d" : "an empty list", cJSON_GetArraySize(node));
    else if (cJSON_IsBool(node))
        oj_text_add(&text, cJSON_IsTrue(node) ? "true" : "false");
    else
        oj_text_add(&text, cJSON_IsObject(node) ? "an object" : "null");
    return finish_short(&text);
}

oj_short_text oj_json_subject(const cJSON *node) {
    return node->string ? oj_quoted(node->string) : (oj_short_text){"this value"};
}
