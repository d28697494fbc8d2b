/* The counter-based generator behind every generated value: SplitMix64, indexed. It uses integer
 * arithmetic alone, so a seed gives the same data on every machine. */
#ifndef OJ_BASE_RANDOM_H
#define OJ_BASE_RANDOM_H

#include "base/rule.h"

#include <stdint.h>

/* The counter-th word of the stream `key`. */
OJ_INLINE_RULE uint64_t oj_random(uint64_t key, uint64_t counter) {
    uint64_t z = key + (counter + 1) * UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

/* A stream's key, derived from another key and a name. */
OJ_INLINE_RULE uint64_t oj_random_key(uint64_t key, const char *name) {
    for (; *name; name++) key = oj_random(key, (unsigned char)*name);
    return oj_random(key, 0);
}

/* In [0, 1), from a word's upper 53 bits. */
OJ_INLINE_RULE double oj_random_unit(uint64_t word) {
    return (double)(int64_t)(word >> 11) * 0x1p-53;
}

/* In [0, count). */
OJ_INLINE_RULE uint64_t oj_random_below(uint64_t word, uint64_t count) {
    return (uint64_t)(__extension__(unsigned __int128) word * count >> 64);
}

#endif
