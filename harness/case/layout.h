/* How a tensor's elements lie in memory, and copies between that and row-major order. */
#ifndef OJ_HARNESS_CASE_LAYOUT_H
#define OJ_HARNESS_CASE_LAYOUT_H

#include "base/array.h"

typedef enum oj_layout_kind {
    OJ_CONTIGUOUS,
    OJ_CHANNELS_LAST,
    OJ_TRANSPOSED,
    OJ_STRIDED,
    OJ_EXPLICIT, /* `strides` and `offset`; it has no name in a case file */
} oj_layout_kind;

/* The names of the kinds before OJ_EXPLICIT, ending with null. */
extern const char *const oj_layout_names[];

typedef struct oj_layout {
    oj_layout_kind kind;
    int64_t strides[OJ_MAX_RANK]; /* in elements, from 0 up */
    int64_t offset;               /* unused elements before the first one */
} oj_layout;

/* Whether a tensor of that rank can have the layout. */
bool oj_layout_applies(oj_layout_kind kind, int rank);

void oj_layout_strides(const oj_layout *layout, const oj_desc *desc, int64_t *strides);

/* Makes it row-major with `padding` unused elements after each row. False, with no change, where there
 * are not two rows. */
bool oj_layout_pad_rows(oj_layout *layout, const oj_desc *desc, int64_t padding);

/* Whether two elements may share an address. */
bool oj_layout_overlaps(const oj_layout *layout, const oj_desc *desc);

/* The elements from the first to the last, gaps included. */
int64_t oj_layout_extent(const oj_desc *desc, const int64_t *strides);

/* Whether two elements may share an address. */
bool oj_layout_may_overlap(const oj_desc *desc, const int64_t *strides);

/* Row-major `from` into strided memory, and back. Of elements that overlap, the last one stays. */
void oj_scatter(void *strided, const int64_t *strides, const oj_array *from);
void oj_gather(oj_array *to, const void *strided, const int64_t *strides);

#endif
