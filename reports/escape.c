#include "reports/escape.h"

#include "base/text.h"

#include <string.h>

static bool is_plain(uint32_t code, oj_destination destination) {
    switch (code) {
    case '\n':
    case '\t': return destination == OJ_FOR_TERMINAL_LINES || destination == OJ_FOR_XML;
    case '<':
    case '"': return destination != OJ_FOR_XML && destination != OJ_FOR_JSON;
    case '>':
    case '&': return destination != OJ_FOR_XML;
    case '\\': return destination != OJ_FOR_JSON;
    default: return !oj_is_control(code);
    }
}

static void put_special(FILE *out, uint32_t code, oj_destination destination) {
    if (destination != OJ_FOR_JSON)
        fprintf(out, !oj_is_control(code) ? "&#%u;" : code < 0x80 ? "\\x%02x" : "\\u%04x", code);
    else if (code == '\n')
        fputs("\\n", out);
    else
        fprintf(out, code == '"' || code == '\\' ? "\\%c" : "\\u%04x", code);
}

void oj_put_escaped_bytes(FILE *out, const char *text, size_t count, oj_destination destination) {
    const unsigned char *bytes = (const unsigned char *)text;
    size_t written = 0;
    for (size_t at = 0; at < count;) {
        uint32_t code = 0;
        size_t length = (size_t)oj_utf8_decode(bytes + at, count - at, &code);
        if (length && is_plain(code, destination)) {
            at += length;
            continue;
        }
        fwrite(text + written, 1, at - written, out);
        if (length)
            put_special(out, code, destination);
        else
            fprintf(out, destination == OJ_FOR_JSON ? "\\\\x%02x" : "\\x%02x", bytes[at]);
        at += length ? length : 1;
        written = at;
    }
    fwrite(text + written, 1, count - written, out);
}

void oj_put_escaped(FILE *out, const char *text, oj_destination destination) {
    if (text) oj_put_escaped_bytes(out, text, strlen(text), destination);
}
