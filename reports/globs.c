/* A sorted list is a trie: the globs that start alike lie together. The text is read once, down all the
 * branches that fit it. */
#include "reports/globs.h"

#include "base/text.h"

#include <stdlib.h>

/* The globs from `low` to before `high`, whose first `depth` characters are the same and have been used. */
typedef struct branch {
    size_t low, high, depth;
} branch;

typedef struct walk {
    const char *const *globs;
    const char *text;
    void (*found)(void *context, size_t position);
    void *context;
    branch *branches;
    size_t count, capacity;
} walk;

static size_t first_from(const walk *w, branch b, int character) {
    while (b.low < b.high) {
        size_t middle = b.low + (b.high - b.low) / 2;
        if ((unsigned char)w->globs[middle][b.depth] < character)
            b.low = middle + 1;
        else
            b.high = middle;
    }
    return b.low;
}

static branch narrow(const walk *w, branch b, unsigned char character) {
    bool all = (unsigned char)w->globs[b.low][b.depth] == character &&
               (unsigned char)w->globs[b.high - 1][b.depth] == character;
    if (all) return (branch){b.low, b.high, b.depth + 1};
    return (branch){first_from(w, b, character), first_from(w, b, character + 1), b.depth + 1};
}

static bool follows_star(const walk *w, branch b) {
    return b.depth && w->globs[b.low][b.depth - 1] == '*';
}

/* A star may stand for nothing, so what follows it is open at once. */
static void open_branch(walk *w, branch b) {
    for (; b.high - b.low > 1; b = narrow(w, b, '*')) {
        for (size_t i = 0; follows_star(w, b) && i < w->count; i++)
            if (w->branches[i].low == b.low && w->branches[i].depth == b.depth) return;
        w->branches = oj_grow(w->branches, w->count, &w->capacity, sizeof b);
        w->branches[w->count++] = b;
    }
    if (b.low < b.high && oj_glob_matches(w->globs[b.low], w->text)) w->found(w->context, b.low);
}

/* A branch that follows a star stays open, since the star may take this character too. */
static void advance(walk *w, unsigned char character) {
    size_t before = w->count, kept = 0;
    for (size_t i = 0; i < before; i++) open_branch(w, narrow(w, w->branches[i], character));
    for (size_t i = 0; i < w->count; i++)
        if (i >= before || follows_star(w, w->branches[i])) w->branches[kept++] = w->branches[i];
    w->count = kept;
}

void oj_match_globs(const char *const *globs, size_t count, const char *text,
                    void (*found)(void *context, size_t position), void *context) {
    walk w = {globs, text, found, context};
    open_branch(&w, (branch){0, count, 0});
    for (const char *c = text; *c && w.count; c++) advance(&w, (unsigned char)*c);
    for (size_t i = 0; i < w.count; i++) {
        branch ended = narrow(&w, w.branches[i], '\0');
        for (size_t at = ended.low; at < ended.high; at++) found(context, at);
    }
    free(w.branches);
}
