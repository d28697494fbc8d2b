/* Diagnoses that blame the order in which a quantized kernel read an input. */
#include "judge/inquiry.h"
#include "ops/graph.h"

bool oj_has_coded_tensor(const oj_problem *p) {
    for (int i = 0; i < p->op->input_count; i++)
        if (p->in[i].present && (oj_is_coded(p->in[i].dtype) || p->in[i].dtype == OJ_I8)) return true;
    for (int s = 0; p->graph && s < p->graph->step_count; s++)
        if (oj_has_coded_tensor(&p->graph->steps[s].problem)) return true;
    return false;
}

static void swap_halves(const oj_array *to, const oj_array *from) {
    const uint8_t *bytes = from->data;
    for (int64_t i = 0; i < oj_count(&from->desc); i++)
        ((uint8_t *)to->data)[i] = (uint8_t)(bytes[i] << 4 | bytes[i] >> 4);
}

static void read_by_columns(const oj_array *to, const oj_array *from) {
    const size_t size = oj_dtypes[from->desc.dtype].bytes;
    const int64_t height = from->desc.shape[0], width = from->desc.shape[1];
    for (int64_t i = 0; i < height * width; i++)
        memcpy((char *)to->data + (size_t)i * size,
               (const char *)from->data + (size_t)(i % width * height + i / width) * size, size);
}

static void try_reading(oj_inquiry *q, int input, void (*read)(const oj_array *, const oj_array *),
                        const char *how) {
    if (!oj_inquiry_has_time(q)) return;
    oj_arena scratch = {0};
    oj_oracle oracle = oj_oracle_derive(&scratch, q->oracle);
    oracle.in[input] = oj_array_new(&scratch, &q->oracle->in[input].desc);
    read(&oracle.in[input], &q->oracle->in[input]);
    if (oj_inquiry_passes(q, oracle, &q->answers)) {
        oj_text_add(q->text, "matches `%s` %s\n", oracle.p->op->inputs[input].name, how);
        q->found++;
    }
    oj_arena_free(&scratch);
}

void oj_try_packings(oj_inquiry *q) {
    const oj_problem *p = q->oracle->p;
    for (int i = oj_has_coded_tensor(p) ? p->op->input_count - 1 : -1; i >= 0 && !q->found; i--) {
        const oj_desc *in = &p->in[i];
        if (oj_count(in) == 0) continue;
        if (oj_is_packed(in->dtype) || in->dtype == OJ_U8)
            try_reading(q, i, swap_halves, "with the halves of each byte swapped");
        if (in->rank == 2 && oj_is_real(in->dtype))
            try_reading(q, i, read_by_columns, "read by columns, as if it were transposed");
    }
}
