/* A kernel in the caller's process may lose the GPU, and all that lies on it. So the tensors that a saved
 * case needs are copied to the host before it runs. */
#include "base/gpu_memory.h"
#include "harness/library/context.h"

/* Pinned memory cannot be swapped out, so more than this is not kept. */
static const size_t MOST_PINNED_BYTES = (size_t)1 << 30;

enum { ALIGNMENT = 256 };

static size_t room_for(const oj_array *array) {
    return array->on_gpu ? (oj_bytes(&array->desc) / ALIGNMENT + 1) * ALIGNMENT : 0;
}

void oj_release_pinned(oj_pinned *pinned) {
    if (pinned->memory) OJ_ENGINE(oj_engine_unpin)(pinned->memory);
    *pinned = (oj_pinned){0};
}

static char *pinned_room(oj_pinned *pinned, size_t bytes) {
    if (bytes > MOST_PINNED_BYTES) return NULL;
    if (bytes <= pinned->bytes) return pinned->memory;
    oj_release_pinned(pinned);
    pinned->memory = OJ_ENGINE(oj_engine_pin)(bytes);
    pinned->bytes = pinned->memory ? bytes : 0;
    return pinned->memory;
}

static bool move_to_host(oj_library_check *q, oj_pinned *pinned, oj_array *arrays, int count,
                         oj_error *error) {
    size_t bytes = 0;
    const void *resident = NULL;
    for (int i = 0; i < count; i++) {
        bytes += room_for(&arrays[i]);
        if (arrays[i].on_gpu) resident = arrays[i].data;
    }
    if (!resident) return true;
    if (!oj_gpu_enter(resident, error)) return false;
    char *room = pinned_room(pinned, bytes);
    if (!oj_gpu_leave(error)) return false;
    if (!room) room = oj_alloc_uninitialized(&q->arena, bytes);
    if (!oj_gpu_enter(resident, error)) return false;
    for (oj_array *array = arrays; array < arrays + count; array++) {
        if (!array->on_gpu) continue;
        OJ_ENGINE(oj_engine_download)(room, array->data, oj_bytes(&array->desc));
        array->data = room;
        room += room_for(array);
        array->on_gpu = false;
    }
    return oj_gpu_leave(error);
}

static bool is_at_risk(const oj_library_check *q) {
    return q->question.save && q->context->spec.table;
}

bool oj_spare_case(oj_library_check *q) {
    oj_case *c = &q->to_save;
    *c = q->c;
    if (!is_at_risk(q)) return true;
    c->tensors = oj_duplicate(&q->arena, c->tensors, sizeof *c->tensors * (size_t)c->tensor_count);
    c->upstreams = oj_duplicate(&q->arena, c->upstreams, sizeof *c->upstreams * (size_t)c->start_count);
    c->observations =
        oj_duplicate(&q->arena, c->observations, sizeof *c->observations * (size_t)c->observation_count);
    const int results = oj_result_count(c->steps[0].problem.op);
    const int most = c->input_count + c->start_count + c->observation_count * results;
    for (oj_observation *o = c->observations; o < c->observations + c->observation_count; o++)
        o->results = oj_duplicate(&q->arena, o->results, sizeof *o->results * (size_t)results);
    oj_array *arrays = OJ_NEW(&q->arena, oj_array, most);
    for (int i = 0; i < most; i++) {
        const int start = i - c->input_count, observed = start - c->start_count;
        oj_tensor_spec *spec = start < 0 ? &c->tensors[i]
                               : observed < 0
                                   ? &c->upstreams[start]
                                   : &c->observations[observed / results].results[observed % results];
        if (!spec->values) continue;
        arrays[i] = *spec->values;
        spec->values = &arrays[i];
    }
    return move_to_host(q, &q->context->for_case, arrays, most, q->error);
}

void oj_spare_redrawn(void *check, const oj_oracle *oracle) {
    oj_library_check *q = check;
    const int count = oracle->p->op->input_count;
    if (!is_at_risk(q)) return;
    oj_array *copies = oj_duplicate(&q->arena, oracle->in, sizeof *copies * (size_t)count);
    oj_error ignored; /* the probe's run meets it too */
    if (move_to_host(q, &q->context->for_redrawn, copies, count, &ignored)) q->redrawn = copies;
}
