#include "base/unicode.h"

static bool is_character(uint32_t code) {
    return code < 0xd800 || (code >= 0xe000 && code <= 0x10ffff);
}

static int utf8_length(uint32_t code) {
    return code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
}

int oj_utf8_decode(const unsigned char *bytes, size_t size, uint32_t *character) {
    if (size == 0 || (bytes[0] >= 0x80 && bytes[0] < 0xc0) || bytes[0] >= 0xf8) return 0;
    int length = bytes[0] < 0x80 ? 1 : bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    uint32_t code = length == 1 ? bytes[0] : bytes[0] & (0x7fU >> length);
    for (int i = 1; i < length; i++) {
        if ((size_t)i >= size || (bytes[i] & 0xc0) != 0x80) return 0;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    *character = code;
    return is_character(code) && utf8_length(code) == length ? length : 0;
}

static void add_character(oj_text *text, uint32_t code) {
    unsigned char bytes[4] = {0xff};
    int length = is_character(code) ? utf8_length(code) : 0;
    for (int i = length - 1; i > 0; i--, code >>= 6) bytes[i] = 0x80 | (code & 0x3f);
    if (length > 0) bytes[0] = (unsigned char)(length == 1 ? code : 0xff00U >> length | code);
    oj_text_add_bytes(text, (const char *)bytes, length > 0 ? (size_t)length : 1);
}

typedef struct encoding {
    size_t width;
    bool big_endian;
} encoding;

static uint32_t unit_at(const unsigned char *bytes, encoding e) {
    uint32_t unit = 0;
    for (size_t i = 0; i < e.width; i++) unit = unit << 8 | bytes[e.big_endian ? i : e.width - 1 - i];
    return unit;
}

static void convert(const unsigned char *bytes, size_t size, encoding e, oj_text *utf8) {
    size_t at = 0;
    for (; at + e.width <= size; at += e.width) {
        uint32_t code = unit_at(bytes + at, e);
        if (e.width == 2 && code >> 10 == 0x36 && at + 4 <= size &&
            unit_at(bytes + at + 2, e) >> 10 == 0x37) {
            at += 2;
            code = 0x10000 + ((code & 0x3ff) << 10 | (unit_at(bytes + at, e) & 0x3ff));
        }
        add_character(utf8, code);
    }
    if (at < size) add_character(utf8, UINT32_MAX);
}

bool oj_wide_to_utf8(const unsigned char *bytes, size_t size, oj_text *utf8) {
    static const encoding encodings[] = {{4, false}, {4, true}, {2, false}, {2, true}};
    for (int i = 0; i < OJ_LENGTH(encodings); i++) {
        uint32_t first = size >= encodings[i].width ? unit_at(bytes, encodings[i]) : 0;
        if (first != 0xfeff && (first == 0 || first >= 0x80)) continue;
        convert(bytes, size, encodings[i], utf8);
        return true;
    }
    return false;
}
