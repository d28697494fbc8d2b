/* A set of small numbers, such as the positions of a call's tensors. It is a plain value, and starts
 * as {0}. */
#ifndef OJ_BASE_SET_H
#define OJ_BASE_SET_H

#include <stdbool.h>
#include <stdint.h>

enum { OJ_SET_WORDS = 64, OJ_SET_CAPACITY = 64 * OJ_SET_WORDS };

typedef struct oj_set {
    int used; /* the words from here on are 0. Most sets need one */
    uint64_t words[OJ_SET_WORDS];
} oj_set;

static inline bool oj_set_has(const oj_set *set, int member) {
    return set->words[member / 64] >> (member % 64) & 1;
}

static inline void oj_set_add(oj_set *set, int member) {
    set->words[member / 64] |= UINT64_C(1) << (member % 64);
    if (member / 64 >= set->used) set->used = member / 64 + 1;
}

static inline void oj_set_remove(oj_set *set, int member) {
    set->words[member / 64] &= ~(UINT64_C(1) << (member % 64));
}

static inline oj_set oj_set_of(int member) {
    oj_set set = {0};
    oj_set_add(&set, member);
    return set;
}

/* The first member from `from` on, or -1. */
static inline int oj_set_next(const oj_set *set, int from) {
    for (int word = from / 64, skipped = from % 64; word < set->used; word++, skipped = 0)
        if (set->words[word] >> skipped)
            return 64 * word + skipped + __builtin_ctzll(set->words[word] >> skipped);
    return -1;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): a declared name takes none. */
#define OJ_FOR_EACH(member, set) \
    for (int member = oj_set_next(set, 0); (member) >= 0; (member) = oj_set_next(set, (member) + 1))
/* NOLINTEND(bugprone-macro-parentheses) */

static inline bool oj_set_any(const oj_set *set) {
    uint64_t any = 0;
    for (int i = 0; i < set->used; i++) any |= set->words[i];
    return any;
}

static inline bool oj_set_equals(const oj_set *a, const oj_set *b) {
    uint64_t differences = 0;
    for (int i = 0; i < a->used || i < b->used; i++) differences |= a->words[i] ^ b->words[i];
    return !differences;
}

static inline int oj_set_size(const oj_set *set) {
    int size = 0;
    for (int i = 0; i < set->used; i++) size += __builtin_popcountll(set->words[i]);
    return size;
}

static inline void oj_set_unite(oj_set *set, const oj_set *other) {
    for (int i = 0; i < other->used; i++) set->words[i] |= other->words[i];
    if (other->used > set->used) set->used = other->used;
}

static inline void oj_set_intersect(oj_set *set, const oj_set *other) {
    for (int i = 0; i < set->used; i++) set->words[i] &= other->words[i];
}

static inline void oj_set_subtract(oj_set *set, const oj_set *other) {
    for (int i = 0; i < set->used; i++) set->words[i] &= ~other->words[i];
}

#endif
