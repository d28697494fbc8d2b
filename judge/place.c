#include "judge/place.h"

#include "ops/graph.h"

/* The rules of an element that is read or written cost as much as this many operations of a product. */
static const double ELEMENT_COST = 512;

/* The host takes about as long for this as a GPU does to start. */
static const double LEAST_COST_FOR_GPU = 0x1p30;

static double cost_of_primitive(const oj_problem *p) {
    double elements = 0;
    for (int i = 0; i < p->op->input_count; i++) elements += (double)oj_count(&p->in[i]);
    for (int i = 0; i < p->op->output_count; i++) elements += (double)oj_count(&p->out[i]);
    return oj_flops(p) + ELEMENT_COST * elements;
}

/* Of all its steps, or of those that the engine knows. */
static double cost_of(const oj_problem *p, bool known) {
    if (!p->graph) return !known || OJ_ENGINE(oj_engine_knows)(p->op) ? cost_of_primitive(p) : 0;
    double cost = 0;
    for (int s = 0; s < p->graph->step_count; s++) cost += cost_of(&p->graph->steps[s].problem, known);
    return cost;
}

double oj_cost_of(const oj_problem *p) {
    return cost_of(p, false);
}

/* A step that stays on the host takes about twice as long, with its balls going there and back. */
bool oj_suits_gpu(const oj_problem *p, bool resident) {
    oj_engine_choice choice;
    oj_error ignored;
    if (!oj_choose_engine(&choice, &ignored) || choice == OJ_NO_ENGINE || choice == OJ_BLAS_ENGINE)
        return false;
    const double cost = oj_cost_of(p);
    if (choice == OJ_ANY_ENGINE && !resident && cost < LEAST_COST_FOR_GPU) return false;
    return oj_gpu_open(&ignored) && cost_of(p, true) > (choice == OJ_GPU_ENGINE ? 0 : cost / 2);
}

typedef struct placing {
    oj_oracle *oracle;
    const oj_answers *answers;
    oj_placed_work work;
    void *context;
    oj_error *error;
    bool on_gpu;
} placing;

static const void *first_on_gpu(const oj_array *arrays, int count, const void *found) {
    for (int i = 0; i < count && arrays && !found; i++)
        if (arrays[i].on_gpu) found = arrays[i].data;
    return found;
}

/* Moves the array if it is needed, and else leaves it out. */
static bool place(const placing *p, oj_array *array, bool is_needed, oj_arena *arena) {
    if (!is_needed) array->data = NULL;
    if (!array->data) array->on_gpu = p->on_gpu;
    return oj_array_move(array, p->on_gpu, arena, p->error);
}

static bool work_on_copies(void *context) {
    const placing *p = context;
    const oj_op *op = p->oracle->p->op;
    oj_arena arena = {0};
    oj_oracle oracle = oj_oracle_derive(&arena, p->oracle);
    oracle.arena = NULL;
    oracle.on_gpu = p->on_gpu;
    oj_answers answers = *p->answers;
    oj_array *got = oj_duplicate(&arena, answers.got, sizeof *got * (size_t)oj_result_count(op));
    answers.got = got;
    oj_set following = oj_oracle_following(&oracle);
    oj_set_intersect(&following, &answers.results);
    bool ok = true, backward = false;
    for (int i = 0; i < oj_result_count(op); i++) {
        bool is_judged = oj_set_has(&answers.results, i);
        backward |= is_judged && oj_phase_of(op, i) == OJ_BACKWARD;
        ok = ok && place(p, &got[i],
                         is_judged || oj_set_any(&following) || !oj_is_floating(got[i].desc.dtype), &arena);
    }
    for (int i = 0; i < op->input_count; i++) ok = ok && place(p, &oracle.in[i], true, &arena);
    for (int i = 0; i < op->output_count; i++) ok = ok && place(p, &oracle.upstream[i], backward, &arena);
    ok = ok && p->work(p->context, &oracle, &answers, p->error);
    oj_arena_free(&arena);
    return ok;
}

bool oj_in_best_place(oj_oracle *oracle, const oj_answers *answers, oj_placed_work work, void *context,
                      oj_error *error) {
    const oj_op *op = oracle->p->op;
    oj_engine_use *use = oracle->means.engine;
    oj_engine_choice choice;
    if (!oj_choose_engine(&choice, error) || (choice == OJ_GPU_ENGINE && !oj_gpu_open(error))) return false;
    if (use && choice == OJ_NO_ENGINE) use->least_flops = INFINITY;
    const void *resident = first_on_gpu(oracle->in, op->input_count, NULL);
    resident = first_on_gpu(oracle->upstream, op->output_count, resident);
    resident = first_on_gpu(answers->got, oj_result_count(op), resident);
    placing p = {oracle, answers, work, context, error, true};
    if (use && oj_suits_gpu(oracle->p, resident) && oj_gpu_enter(resident, error)) {
        const oj_engine_use before = *use;
        bool ok = oj_rescue(work_on_copies, &p, error); /* so that the GPU is left in any case */
        if (oj_gpu_leave(error)) return ok;
        if (choice == OJ_GPU_ENGINE && !strstr(error->text, "out of memory")) return false;
        *use = before;
    }
    p.on_gpu = false;
    return resident ? work_on_copies(&p) : work(context, oracle, answers, error);
}
