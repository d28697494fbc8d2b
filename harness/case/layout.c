#include "harness/case/layout.h"

const char *const oj_layout_names[] = {"contiguous", "channels_last", "transposed", "strided", NULL};

bool oj_layout_applies(oj_layout_kind kind, int rank) {
    if (kind == OJ_CHANNELS_LAST) return rank == 4 || rank == 5;
    return kind != OJ_TRANSPOSED || rank >= 2;
}

/* The axis that is `place`-th from the slowest. */
static int axis_at(oj_layout_kind kind, int rank, int place) {
    if (kind == OJ_CHANNELS_LAST && place > 0) return place == rank - 1 ? 1 : place + 1;
    if (kind == OJ_TRANSPOSED && place >= rank - 2) return 2 * rank - 3 - place;
    return place;
}

void oj_layout_strides(const oj_layout *layout, const oj_desc *desc, int64_t *strides) {
    int64_t stride = layout->kind == OJ_STRIDED ? 2 : 1;
    for (int place = desc->rank - 1; place >= 0; place--) {
        int axis = axis_at(layout->kind, desc->rank, place);
        strides[axis] = layout->kind == OJ_EXPLICIT ? layout->strides[axis] : stride;
        stride *= oj_max(desc->shape[axis], 1);
    }
}

bool oj_layout_pad_rows(oj_layout *layout, const oj_desc *desc, int64_t padding) {
    if (desc->rank < 2 || oj_count(desc) <= desc->shape[desc->rank - 1]) return false;
    oj_desc wider = *desc;
    wider.shape[desc->rank - 1] += padding;
    *layout = (oj_layout){.kind = OJ_EXPLICIT};
    oj_layout_strides(&(oj_layout){OJ_CONTIGUOUS}, &wider, layout->strides);
    return true;
}

bool oj_layout_overlaps(const oj_layout *layout, const oj_desc *desc) {
    return layout->kind == OJ_EXPLICIT && oj_layout_may_overlap(desc, layout->strides);
}

int64_t oj_layout_extent(const oj_desc *desc, const int64_t *strides) {
    if (oj_count(desc) == 0) return 0;
    int64_t extent = 1;
    for (int axis = 0; axis < desc->rank; axis++) extent += (desc->shape[axis] - 1) * strides[axis];
    return extent;
}

/* They cannot where each axis steps beyond all that the finer ones span. */
bool oj_layout_may_overlap(const oj_desc *desc, const int64_t *strides) {
    for (int axis = 0; axis < desc->rank; axis++) {
        int64_t finer = 0; /* how far the axes with smaller strides reach */
        for (int other = 0; other < desc->rank; other++)
            if (other != axis && strides[other] <= strides[axis])
                finer += (desc->shape[other] - 1) * strides[other];
        if (desc->shape[axis] > 1 && strides[axis] <= finer) return oj_count(desc) > 0;
    }
    return false;
}

static inline void copy_elements(char *to, int64_t to_step, const char *from, int64_t from_step,
                                 int64_t count, size_t bytes) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_step * (int64_t)bytes, from + i * from_step * (int64_t)bytes, bytes);
}

static void copy_run(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count,
                     size_t bytes) {
    if (to_step == 1 && from_step == 1) {
        memcpy(to, from, (size_t)count * bytes);
        return;
    }
    switch (bytes) { /* a constant size turns each copy into one move */
    case 8: copy_elements(to, to_step, from, from_step, count, 8); break;
    case 4: copy_elements(to, to_step, from, from_step, count, 4); break;
    case 2: copy_elements(to, to_step, from, from_step, count, 2); break;
    default: copy_elements(to, to_step, from, from_step, count, 1); break;
    }
}

static void walk(const oj_desc *desc, char *dense, char *strided, const int64_t *strides, bool scatter) {
    int64_t count = oj_count(desc), run = 1, step = 1, index[OJ_MAX_RANK] = {0}, at = 0;
    int64_t bytes = (int64_t)oj_dtypes[desc->dtype].bytes;
    int outer = desc->rank; /* the axes from here on form one evenly spaced run */
    for (; outer > 0; outer--) {
        if (run == 1) step = strides[outer - 1];
        if (desc->shape[outer - 1] != 1 && strides[outer - 1] != run * step) break;
        run *= desc->shape[outer - 1];
    }
    for (int64_t i = 0; i < count; i += run) {
        if (scatter)
            copy_run(strided + at * bytes, step, dense + i * bytes, 1, run, (size_t)bytes);
        else
            copy_run(dense + i * bytes, 1, strided + at * bytes, step, run, (size_t)bytes);
        for (int axis = outer - 1; axis >= 0; axis--) {
            at += strides[axis];
            if (++index[axis] < desc->shape[axis]) break;
            at -= index[axis] * strides[axis];
            index[axis] = 0;
        }
    }
}

void oj_scatter(void *strided, const int64_t *strides, const oj_array *from) {
    walk(&from->desc, from->data, strided, strides, true);
}

void oj_gather(oj_array *to, const void *strided, const int64_t *strides) {
    walk(&to->desc, to->data, (char *)strided, strides, false);
}
