/* UTF-8, and the other encodings that editors and shells save text in. */
#ifndef OJ_BASE_UNICODE_H
#define OJ_BASE_UNICODE_H

#include "base/text.h"

/* The length of the well-formed UTF-8 character at the start of `size` bytes, or 0. */
int oj_utf8_decode(const unsigned char *bytes, size_t size, uint32_t *character);

/* Converts UTF-16 or UTF-32 that starts with a byte order mark or an ASCII character; false for any
 * other text. A broken unit becomes the byte 0xff, which UTF-8 never has. */
bool oj_wide_to_utf8(const unsigned char *bytes, size_t size, oj_text *utf8);

#endif
