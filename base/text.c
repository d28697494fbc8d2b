#include "base/text.h"

#include <ctype.h>
#include <iconv.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *make_room(oj_text *text, size_t count) {
    text->data = oj_grow(text->data, text->length + count, &text->capacity, 1);
    return text->data + text->length;
}

void oj_text_add(oj_text *text, const char *format, ...) {
    va_list args;
    va_start(args, format);
    size_t count = (size_t)vsnprintf(NULL, 0, format, args);
    va_end(args);
    va_start(args, format);
    vsnprintf(make_room(text, count), count + 1, format, args);
    va_end(args);
    text->length += count;
}

void oj_text_add_bytes(oj_text *text, const char *bytes, size_t count) {
    memcpy(make_room(text, count), bytes, count);
    text->length += count;
    text->data[text->length] = '\0';
}

bool oj_is_control(uint32_t code) {
    return code < ' ' || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069) || code == 0xfffe || code == 0xffff;
}

void oj_text_add_shell_word(oj_text *text, const char *word) {
    bool plain = *word != '\0';
    for (const char *c = word; *c; c++) plain &= isalnum((unsigned char)*c) || strchr("_-+./:,=@", *c);
    if (plain) {
        oj_text_add(text, "%s", word);
        return;
    }
    oj_text_add(text, "'");
    for (const unsigned char *c = (const unsigned char *)word, *end = c + strlen(word); c < end;) {
        uint32_t code;
        int length = oj_utf8_decode(c, (size_t)(end - c), &code);
        if (length && !oj_is_control(code)) {
            oj_text_add(text, code == '\'' ? "'\\%.*s'" : "%.*s", length, c);
            c += length;
            continue;
        }
        oj_text_add(text, "'$'");
        for (int i = 0; i < length || i == 0; i++) oj_text_add(text, "\\x%02x", *c++);
        oj_text_add(text, "''");
    }
    oj_text_add(text, "'");
}

char *oj_text_finish(oj_text *text, oj_arena *arena) {
    char *copy = oj_copy_text(arena, text->data ? text->data : "");
    free(text->data);
    *text = (oj_text){0};
    return copy;
}

int oj_utf8_decode(const unsigned char *bytes, size_t size, uint32_t *character) {
    *character = size ? *bytes : 0;
    if (*character < 0x80) return size > 0;
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static iconv_t converter;
    char *from = (char *)bytes, *to = (char *)character;
    size_t left = strnlen(from, size < 4 ? size : 4), room = sizeof *character;
    pthread_mutex_lock(&lock);
    if (!converter) converter = iconv_open("WCHAR_T", "UTF-8");
    iconv(converter, &from, &left, &to, &room);
    pthread_mutex_unlock(&lock);
    return room == 0 && *character <= 0x10ffff ? (int)(from - (const char *)bytes) : 0;
}

bool oj_glob_matches(const char *glob, const char *text) {
    const char *after_star = NULL, *retry = NULL;
    while (*text) {
        if (*glob == '*') {
            after_star = ++glob;
            retry = text;
        } else if (*glob == *text) {
            glob++;
            text++;
        } else if (after_star) {
            glob = after_star;
            text = ++retry;
        } else {
            return false;
        }
    }
    return glob[strspn(glob, "*")] == '\0';
}

enum { LONGEST_WORD = 64 };

/* Levenshtein's distance, ignoring case. */
static size_t edit_distance(const char *a, const char *b) {
    size_t row[LONGEST_WORD + 1], length = strnlen(b, LONGEST_WORD);
    for (size_t j = 0; j <= length; j++) row[j] = j;
    for (size_t i = 0; a[i] && i < (size_t)2 * LONGEST_WORD; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t best = diagonal + (tolower((unsigned char)a[i]) != tolower((unsigned char)b[j - 1]));
            diagonal = row[j];
            if (row[j] + 1 < best) best = row[j] + 1;
            if (row[j - 1] + 1 < best) best = row[j - 1] + 1;
            row[j] = best;
        }
    }
    return row[length];
}

const char *oj_closest_word(const char *word, const char *const *list) {
    const char *closest = NULL;
    size_t length = strlen(word), limit = length <= 3 ? 2 : length / 4 + 2;
    for (; *list; list++) {
        size_t distance = edit_distance(word, *list);
        if (distance < limit) {
            limit = distance;
            closest = *list;
        }
    }
    return closest;
}

oj_short_text oj_list_text(const int64_t *values, int count) {
    oj_short_text out = {"["};
    size_t length = 1;
    for (int i = 0; i < count && length + 24 < sizeof out.text; i++)
        length += (size_t)snprintf(out.text + length, 23, "%s%" PRId64, i ? ", " : "", values[i]);
    out.text[length] = ']';
    return out;
}
