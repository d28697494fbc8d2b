#include "base/json_scan.h"

#include <ctype.h>
#include <iconv.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    END = -1,
    LONGEST_NUMBER = 1100, /* the exact expansion of any double fits */
    CJSON_NUMBER = 63,     /* the longest that cJSON reads */
};

typedef struct scanner {
    const unsigned char *at, *end;
    const unsigned char *counted; /* `line` and `column` are this byte's */
    int line, column;
    int depth;
    bool in_bulk;
    size_t bulk_values;
    const char *path;
    const oj_json_limits *limits;
    oj_json_scan *out;
    oj_error *error;
} scanner;

static int peek(const scanner *s, int ahead) {
    return s->end - s->at > ahead ? s->at[ahead] : END;
}

static oj_json_mark here(scanner *s) {
    for (; s->counted < s->at; s->counted++) {
        bool lone_return = *s->counted == '\r' && (s->counted + 1 == s->end || s->counted[1] != '\n');
        if (*s->counted == '\n' || lone_return) {
            s->line++;
            s->column = 1;
        } else if ((*s->counted & 0xc0) != 0x80) {
            s->column++;
        }
    }
    return (oj_json_mark){.line = s->line, .column = (unsigned)s->column};
}

static bool locate(scanner *s, oj_json_mark mark) {
    return oj_fail_in(s->error, "%s:%d:%d", s->path, mark.line, (int)mark.column);
}

#define fail_at(s, mark, ...) (oj_error_set((s)->error, __VA_ARGS__), locate(s, mark))
#define fail(s, ...) fail_at(s, here(s), __VA_ARGS__)

static void copy(scanner *s, size_t count) {
    oj_text_add_bytes(&s->out->text, (const char *)s->at, count);
    s->at += count;
}

static size_t word_length(const scanner *s) {
    const unsigned char *c = s->at;
    while (c < s->end && (isalnum(*c) || *c == '.' || *c == '-' || *c == '+' || *c == '_')) c++;
    return (size_t)(c - s->at);
}

static bool bad_encoding(scanner *s) {
    return fail(s, "the byte 0x%02x is not valid text; save the file as UTF-8", *s->at);
}

static bool unexpected(scanner *s, const char *expected) {
    uint32_t c;
    size_t length = word_length(s);
    if (s->at == s->end) return fail(s, "the file ends early, expected %s", expected);
    if (!oj_utf8_decode(s->at, (size_t)(s->end - s->at), &c)) return bad_encoding(s);
    if (c == '\'' || (c >= 0x2018 && c <= 0x201e))
        return fail(s, "found %s, expected %s; JSON has straight double quotes",
                    c == '\'' ? "a single quote" : "a curly quote", expected);
    if (c < ' ' || c >= 0x7f) return fail(s, "found the character U+%04X, expected %s", c, expected);
    return fail(s, "found '%.*s', expected %s",
                length == 0   ? 1
                : length > 40 ? 40
                              : (int)length,
                s->at, expected);
}

/* White space, and comments in the styles of C and of the shell. */
static bool skip_space(scanner *s) {
    for (;;) {
        int c = peek(s, 0);
        if (c == ' ' || c == '\n' || c == '\r' || c == '\t') {
            s->at++;
        } else if (c == '#' || (c == '/' && peek(s, 1) == '/')) {
            while (s->at < s->end && *s->at != '\n' && *s->at != '\r') s->at++;
        } else if (c == '/' && peek(s, 1) == '*') {
            const unsigned char *close = memmem(s->at + 2, (size_t)(s->end - s->at - 2), "*/", 2);
            if (!close) return fail(s, "this comment is not closed, expected */");
            s->at = close + 2;
        } else {
            return true;
        }
    }
}

/* The code of the \uXXXX that starts `ahead` bytes on, or -1. */
static long escaped_unit(const scanner *s, int ahead) {
    char digits[5] = "";
    if (peek(s, ahead) != '\\' || peek(s, ahead + 1) != 'u') return -1;
    for (int i = 0; i < 4; i++) {
        if (!isxdigit(peek(s, ahead + 2 + i))) return -1;
        digits[i] = (char)peek(s, ahead + 2 + i);
    }
    return strtol(digits, NULL, 16);
}

static bool skip_escape(scanner *s) {
    long unit = escaped_unit(s, 0);
    bool is_pair = unit >= 0xd800 && unit < 0xdc00 && escaped_unit(s, 6) / 0x400 == 0x37;
    if (unit < 0 && (peek(s, 1) <= 0 || !strchr("\"\\/bfnrt", peek(s, 1))))
        return fail(s, "this backslash starts no escape; write \\\\ for a backslash, or / in a path");
    if (unit == 0) return fail(s, "a string cannot hold \\u0000");
    if (unit >= 0xd800 && unit < 0xe000 && !is_pair)
        return fail(s, "\\u%04lx is half of a surrogate pair, expected both halves", unit);
    s->at += unit < 0 ? 2 : is_pair ? 12 : 6;
    return true;
}

static bool scan_string(scanner *s) {
    oj_json_mark opening = here(s);
    const unsigned char *start = s->at++;
    for (int c; (c = peek(s, 0)) != '"';) {
        uint32_t character;
        if (c == END || c == '\n' || c == '\r')
            return fail_at(s, opening, "this string is not closed on its line, expected \"");
        if (c < ' ' && c != '\t') return fail(s, "a string holds the control character U+%04X; escape it", c);
        if (c == '\\') {
            if (!skip_escape(s)) return false;
            continue;
        }
        int length = oj_utf8_decode(s->at, (size_t)(s->end - s->at), &character);
        if (length == 0) return bad_encoding(s);
        s->at += length;
    }
    s->at++;
    oj_text_add_bytes(&s->out->text, (const char *)start, (size_t)(s->at - start));
    return true;
}

static bool is_word(const char *word, size_t length, const char *name) {
    return length == strlen(name) && strncasecmp(word, name, length) == 0;
}

bool oj_special_number(const char *word, size_t length, double *value) {
    size_t sign = length > 0 && (*word == '-' || *word == '+');
    bool is_nan = is_word(word + sign, length - sign, "nan");
    if (!is_nan && !is_word(word + sign, length - sign, "inf") &&
        !is_word(word + sign, length - sign, "infinity"))
        return false;
    *value = copysign(is_nan ? NAN : INFINITY, *word == '-' ? -1 : 1);
    return true;
}

static const char *skip_digits(const char *c) {
    while (isdigit((unsigned char)*c)) c++;
    return c;
}

/* Any number but a short one in JSON's own form, which needs no second look. */
static bool mend_number(scanner *s, const char *number, const char *digits, bool is_integer) {
    char exact[LONGEST_NUMBER + 1];
    double value = strtod(number, NULL);
    if (isinf(value))
        return fail(s, "%.40s is beyond the range of a double; write \"inf\" if that is meant", number);
    if (is_integer && (snprintf(exact, sizeof exact, "%.0f", fabs(value)), strcmp(exact, digits) != 0))
        return fail(s,
                    "a double cannot hold the integer %.40s; end it with .0 to have it rounded, "
                    "or keep integers beyond 2^53 in a .npy file and such a seed in quotes",
                    number);
    oj_text_add(&s->out->text, "%.17g", value);
    s->at += strlen(number);
    return true;
}

static bool scan_number(scanner *s, size_t length) {
    char number[LONGEST_NUMBER + 1];
    if (length > LONGEST_NUMBER)
        return fail(s, "this value has %zu characters, expected at most %d", length, LONGEST_NUMBER);
    memcpy(number, s->at, length);
    number[length] = '\0';
    const char *digits = number + (*number == '-' || *number == '+'), *point = skip_digits(digits);
    const char *fraction = point + (*point == '.'), *mantissa_end = skip_digits(fraction),
               *end = mantissa_end;
    if (*end == 'e' || *end == 'E') {
        const char *exponent = end + 1 + (end[1] == '-' || end[1] == '+');
        if (isdigit((unsigned char)*exponent)) end = skip_digits(exponent);
    }
    if (*end || (point == digits && mantissa_end == fraction))
        return unexpected(s, "a number, a string in double quotes, a list, an object, true, false or null");
    if (*digits == '0' && point - digits > 1)
        return fail(s, "%.40s starts with 0, which could mean octal; leave the zero out", number);
    bool is_strict = *number != '+' && point > digits && (fraction == point || mantissa_end > fraction);
    bool may_overflow = end - mantissa_end > 4 || (end - mantissa_end == 4 && isdigit(mantissa_end[1]));
    if (!is_strict || may_overflow || point - digits > 15 || length > CJSON_NUMBER)
        return mend_number(s, number, digits, point == end);
    copy(s, length);
    return true;
}

static bool scan_word(scanner *s) {
    static const char *const literals[] = {"true", "false", "null"};
    const char *word = (const char *)s->at, *mended = NULL;
    size_t length = word_length(s);
    double value;
    if (length == 0) return unexpected(s, "a value");
    if (!isalpha(s->at[length - 1])) return scan_number(s, length);
    for (int i = 0; i < OJ_LENGTH(literals); i++)
        if (is_word(word, length, literals[i])) mended = literals[i];
    if (oj_special_number(word, length, &value)) {
        s->out->marks[s->out->count - 1].is_nan = isnan(value) != 0;
        mended = &(isnan(value) ? "-0" : "-1e999")[!signbit(value)];
    }
    if (!mended) return scan_number(s, length);
    oj_text_add_bytes(&s->out->text, mended, strlen(mended));
    s->at += length;
    return true;
}

static bool scan_value(scanner *s, oj_json_mark mark);

static bool scan_member(scanner *s) {
    oj_json_mark mark = here(s);
    const unsigned char *key = s->at + 1;
    const char *bulk_key = s->limits->bulk_key;
    if (peek(s, 0) != '"') return unexpected(s, "a key in double quotes");
    if (!scan_string(s)) return false;
    bool is_bulk = bulk_key && is_word((const char *)key, (size_t)(s->at - 1 - key), bulk_key);
    if (!skip_space(s)) return false;
    if (peek(s, 0) != ':') return unexpected(s, "':' after the key");
    copy(s, 1);
    s->in_bulk = is_bulk;
    bool ok = skip_space(s) && scan_value(s, mark);
    s->in_bulk = false;
    return ok;
}

static bool scan_container(scanner *s, char close) {
    oj_json_mark opening = here(s);
    if (++s->depth > OJ_JSON_MAX_DEPTH)
        return fail(s, "lists and objects are nested more than %d deep", OJ_JSON_MAX_DEPTH);
    copy(s, 1);
    for (bool first = true, separated = true;; first = false) {
        if (!skip_space(s)) return false;
        if (peek(s, 0) == close) break;
        if (peek(s, 0) == END)
            return fail_at(s, opening, "the file ends before the '%c' that would close this", close);
        if (!separated) return unexpected(s, close == ']' ? "',' or ']'" : "',' or '}'");
        if (!first) oj_text_add_bytes(&s->out->text, ",", 1);
        if (!(close == ']' ? scan_value(s, here(s)) : scan_member(s)) || !skip_space(s)) return false;
        separated = peek(s, 0) == ',';
        s->at += separated;
    }
    copy(s, 1);
    s->depth--;
    return true;
}

static bool over_limit(scanner *s, size_t limit, const char *what) {
    const char *advice = s->limits->advice;
    return fail(s, "the file has more than %zu %s%s%s", limit, what, advice ? "; " : "",
                advice ? advice : "");
}

static bool scan_value(scanner *s, oj_json_mark mark) {
    oj_json_scan *out = s->out;
    size_t most = s->limits->nodes ? s->limits->nodes : INT_MAX;
    if (out->count == most) return over_limit(s, most, "values, lists and objects");
    out->marks = oj_grow(out->marks, out->count, &out->capacity, sizeof *out->marks);
    out->marks[out->count++] = mark;
    int c = peek(s, 0);
    if (c == '[' || c == '{') return scan_container(s, c == '[' ? ']' : '}');
    if (s->in_bulk && ++s->bulk_values > s->limits->bulk_values)
        return over_limit(s, s->limits->bulk_values, "inline values");
    return c == '"' ? scan_string(s) : scan_word(s);
}

static bool scan_document(scanner *s) {
    while (s->end - s->at >= 3 && memcmp(s->at, "\xef\xbb\xbf", 3) == 0) s->at += 3;
    s->counted = s->at;
    if (!skip_space(s)) return false;
    if (s->at == s->end) return fail(s, "the file is empty, expected JSON");
    if (!scan_value(s, here(s)) || !skip_space(s)) return false;
    return s->at == s->end || unexpected(s, "the end of the file: this text follows a complete JSON value");
}

/* JSON starts with an ASCII character, if not with a byte order mark. Null for UTF-8. */
static const char *wide_encoding(const unsigned char *b, size_t size) {
    if (size < 2 || (b[0] && b[1] && b[0] < 0xfe)) return NULL;
    bool little = b[0] && b[0] != 0xfe, wide = size >= 4 && !b[little ? 2 : 0] && !b[little ? 3 : 1];
    if (!wide && b[0] == b[1]) return NULL;
    return wide ? (little ? "UTF-32LE" : "UTF-32BE") : little ? "UTF-16LE" : "UTF-16BE";
}

/* The text ends at a broken unit, with the byte 0xff, which the scan then finds in its place. */
static char *to_utf8(const char *encoding, const unsigned char *bytes, size_t *size) {
    size_t room = 2 * *size;
    char *utf8 = malloc(room + 1), *to = utf8, *from = (char *)bytes;
    if (!utf8) oj_out_of_memory(room);
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (iconv(converter, &from, size, &to, &room) == (size_t)-1) *to++ = (char)0xff;
    iconv_close(converter);
    *size = (size_t)(to - utf8);
    return utf8;
}

bool oj_scan_json(oj_json_scan *out, const char *path, const unsigned char *bytes, size_t size,
                  const oj_json_limits *limits, oj_error *error) {
    const char *encoding = wide_encoding(bytes, size);
    char *utf8 = encoding ? to_utf8(encoding, bytes, &size) : NULL;
    if (utf8) bytes = (const unsigned char *)utf8;
    scanner s = {bytes,        bytes + size,     .line = 1,  .column = 1,
                 .path = path, .limits = limits, .out = out, .error = error};
    bool ok = scan_document(&s);
    free(utf8);
    return ok;
}
