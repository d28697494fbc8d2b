#include "ops/batches.h"

oj_desc oj_stack_of(const oj_desc *batches, int64_t rows, int64_t columns) {
    oj_desc stack = *batches;
    stack.shape[stack.rank++] = rows;
    stack.shape[stack.rank++] = columns;
    return stack;
}

int64_t oj_batch_source(const oj_desc *own, const oj_desc *all, int64_t i) {
    int64_t source = 0, stride = 1;
    for (int from_end = 1; from_end <= own->rank; from_end++) {
        int64_t size = oj_size_from_end(all, from_end);
        if (oj_size_from_end(own, from_end) != 1) {
            source += i % size * stride;
            stride *= size;
        }
        i /= size;
    }
    return source;
}

int64_t oj_batch_copies(const oj_desc *own, const oj_desc *all) {
    int64_t copies = 1;
    for (int from_end = 1; from_end <= all->rank; from_end++)
        if (oj_size_from_end(own, from_end) == 1) copies *= oj_size_from_end(all, from_end);
    return copies;
}

int64_t oj_batch_copy(const oj_desc *own, const oj_desc *all, int64_t i, int64_t copy) {
    int64_t position = 0, stride = 1;
    for (int from_end = 1; from_end <= all->rank; from_end++) {
        int64_t size = oj_size_from_end(all, from_end);
        int64_t *digits = oj_size_from_end(own, from_end) == 1 ? &copy : &i;
        position += *digits % size * stride;
        *digits /= size;
        stride *= size;
    }
    return position;
}

oj_desc oj_draw_broadcast(oj_draw *draw, const oj_desc *all, double chance) {
    int dropped = oj_draw_chance(draw, chance) ? (int)oj_draw_int(draw, 0, all->rank) : 0;
    oj_desc own = oj_desc_make(all->dtype, all->rank - dropped, all->shape + dropped);
    for (int axis = 0; axis < own.rank; axis++)
        if (oj_draw_chance(draw, chance)) own.shape[axis] = 1;
    return own;
}
