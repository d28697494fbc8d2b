/* Strings: a growing buffer, globs, and the spelling of names in messages and commands. */
#ifndef OJ_BASE_TEXT_H
#define OJ_BASE_TEXT_H

#include "base/arena.h"

#include <stdint.h>

/* Starts as {0}. */
typedef struct oj_text {
    char *data;
    size_t length, capacity;
} oj_text;

OJ_PRINTF(2, 3) void oj_text_add(oj_text *text, const char *format, ...);
void oj_text_add_bytes(oj_text *text, const char *bytes, size_t count);

/* C0 and C1 controls, the characters that break or reorder a line, and the two that XML forbids. */
bool oj_is_control(uint32_t code);

/* Adds `word` so that a shell reads it back as one word, with no control character in the text. */
void oj_text_add_shell_word(oj_text *text, const char *word);

/* Moves the string into the arena and empties the buffer. */
char *oj_text_finish(oj_text *text, oj_arena *arena);

/* The length of the well-formed UTF-8 character at the start of `size` bytes, or 0. */
int oj_utf8_decode(const unsigned char *bytes, size_t size, uint32_t *character);

/* Only `*` is special. */
bool oj_glob_matches(const char *glob, const char *text);

/* The entry of a null-ended list that `word` is most likely a misspelling of, or null. */
const char *oj_closest_word(const char *word, const char *const *list);

/* "[2, 3]", by value, to be used within one expression: oj_list_text(shape, rank).text */
typedef struct oj_short_text {
    char text[360];
} oj_short_text;
oj_short_text oj_list_text(const int64_t *values, int count);

#endif
