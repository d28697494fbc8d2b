#include "reference/codes.h"

/* The codes that one half of a byte may have. Both zeros are among them if either is. */
typedef struct nibbles {
    unsigned codes[OJ_NIBBLES], least, largest;
    int count;
} nibbles;

static nibbles nibbles_of(const oj_dtype_info *format, oj_sides sides) {
    double first = sides.at[0].v, last = sides.at[sides.count - 1].v;
    if (oj_is_unspecified(sides.at[0])) first = format->lowest, last = format->highest;
    double low = first <= last ? first : last, high = first <= last ? last : first;
    nibbles n = {{oj_value_code(format, first)}, oj_value_code(format, low), oj_value_code(format, high), 1};
    for (unsigned code = 0; code < OJ_NIBBLES && (low < high || low == 0); code++) {
        double value = oj_code_value(format, code);
        if (code != n.codes[0] && value >= low && value <= high) n.codes[n.count++] = code;
    }
    return n;
}

static void put_packed(oj_ref *ref, int64_t i, oj_sides first, oj_sides second) {
    const oj_dtype_info *format = oj_format_of(ref->p->out[0].dtype);
    const nibbles low = nibbles_of(format, first), high = nibbles_of(format, second);
    oj_ball bytes[OJ_NIBBLES * OJ_NIBBLES];
    int count = 0;
    for (int h = 0; h < high.count; h++)
        for (int l = 0; l < low.count; l++)
            bytes[count++] = oj_exact(high.codes[h] * OJ_NIBBLES + low.codes[l]);
    double least = high.least * OJ_NIBBLES + low.least, largest = high.largest * OJ_NIBBLES + low.largest;
    oj_ball doubt = {least, OJ_DOUBTFUL_BYTE, OJ_DOUBTFUL_BYTE * OJ_DOUBTFUL_BYTE, largest - least};
    if (count == 1)
        oj_put(ref, 0, i, bytes[0]);
    else
        oj_put_jump(ref, 0, i, &(oj_jump){bytes, count, false, doubt});
}

void oj_put_values(oj_ref *ref, int64_t begin, int64_t end, oj_sides (*value)(const oj_ref *ref, int64_t i)) {
    for (int64_t i = begin; i < end; i++) {
        if (oj_is_packed(ref->p->out[0].dtype)) {
            put_packed(ref, i, value(ref, 2 * i), value(ref, 2 * i + 1));
        } else {
            oj_sides sides = value(ref, i);
            oj_put_sides(ref, 0, i, &sides);
        }
    }
}
