#include "cuda/cudnn/graph/engines.h"

#include "base/arena.h"
#include "cuda/cudnn/graph/descriptors.h"

#include <inttypes.h>
#include <stdlib.h>

#define ENGINE_PREFIX "engine_"
#define NOTE(name) (1U << CUDNN_NUMERICAL_NOTE_##name)

enum { FIRST_OFFER = -1, PLAINEST_OFFER = -2, KEPT_GRAPHS = 64, MOST_NOTES = 32 };

const char *const oj_cudnn_variants[] = {OJ_CUDNN_VARIANTS, NULL};

/* An engine with one setting of its knobs. */
typedef struct offer {
    cudnnBackendDescriptor_t config, plan;
    int64_t engine, workspace_bytes;
    unsigned notes;
    bool is_refused;
} offer;

/* The heuristics take milliseconds, and a plan that is compiled takes seconds. */
typedef struct known_graph {
    oj_cudnn_form form;
    oj_cudnn_descriptors descriptors;
    offer *offers;
    size_t count, capacity;
    uint64_t last_use;
} known_graph;

typedef struct engine_steps {
    oj_steps steps; /* first, so that it leads back here */
    int64_t engine;
    bool has_used_engine;
} engine_steps;

bool oj_cudnn_is_graph_variant(const char *variant) {
    return strcmp(variant, "graph") == 0 || strncmp(variant, ENGINE_PREFIX, strlen(ENGINE_PREFIX)) == 0;
}

static offer read_offer(oj_cudnn_descriptors *d, cudnnBackendDescriptor_t config) {
    offer o = {config};
    cudnnBackendNumericalNote_t notes[MOST_NOTES];
    cudnnBackendDescriptor_t engine = oj_cudnn_create(d, CUDNN_BACKEND_ENGINE_DESCRIPTOR, "an engine");
    oj_cudnn_get(d, config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &engine);
    oj_cudnn_get(d, engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &o.engine);
    int64_t count = oj_cudnn_get(d, engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                 MOST_NOTES, notes);
    for (int i = 0; i < count; i++) o.notes |= 1U << notes[i];
    return o;
}

static void ask_heuristics(known_graph *k, cudnnBackendDescriptor_t graph, cudnnBackendHeurMode_t mode) {
    oj_cudnn_descriptors *d = &k->descriptors;
    oj_cudnn_create(d, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, "the heuristics");
    oj_cudnn_link(d, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph);
    oj_cudnn_set(d, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode);
    cudnnBackendDescriptor_t heuristics = oj_cudnn_finalize(d);
    int64_t count =
        oj_cudnn_get(d, heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, NULL);
    if (count == 0) return;
    oj_arena arena = {0};
    cudnnBackendDescriptor_t *configs = OJ_NEW(&arena, cudnnBackendDescriptor_t, count);
    for (int i = 0; i < count; i++)
        configs[i] = oj_cudnn_create(d, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, "the heuristics");
    count = oj_cudnn_get(d, heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, count,
                         configs);
    for (int i = 0; i < count; i++) {
        k->offers = oj_grow(k->offers, k->count, &k->capacity, sizeof *k->offers);
        k->offers[k->count++] = read_offer(d, configs[i]);
    }
    oj_arena_free(&arena);
}

static bool is_unsupported(cudnnStatus_t status) {
    return CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED;
}

static void forget(known_graph *k) {
    oj_cudnn_destroy(&k->descriptors);
    free(k->offers);
    memset(k, 0, sizeof *k);
}

static oj_status learn(const oj_args *args, known_graph *k, const oj_cudnn_form *form) {
    static const cudnnBackendHeurMode_t modes[] = {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK};
    oj_cudnn_descriptors *d = &k->descriptors;
    forget(k);
    cudnnBackendDescriptor_t graph = oj_cudnn_describe_graph(d, form);
    for (int i = 0; i < OJ_LENGTH(modes) && !d->status; i++) {
        ask_heuristics(k, graph, modes[i]);
        if (is_unsupported(d->status)) d->status = CUDNN_STATUS_SUCCESS;
    }
    if (!d->status) k->form = *form;
    oj_status status = oj_cudnn_status(args, d->status, d->name);
    /* To cuDNN a layout that an operation does not take, such as a filter with gaps, is a bad parameter. */
    return !graph && CUDNN_STATUS_CATEGORY(d->status) == CUDNN_STATUS_BAD_PARAM ? OJ_DECLINED : status;
}

static oj_status look_up(const oj_args *args, const oj_cudnn_form *form, known_graph **found) {
    static known_graph known[KEPT_GRAPHS];
    static uint64_t uses;
    known_graph *k = known, *oldest = known;
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): a form has no padding */
    for (; k < known + KEPT_GRAPHS && memcmp(&k->form, form, sizeof *form) != 0; k++)
        if (k->last_use < oldest->last_use) oldest = k;
    if (k == known + KEPT_GRAPHS) OJ_TRY(learn(args, k = oldest, form));
    k->last_use = ++uses;
    *found = k;
    return OJ_OK;
}

/* The heuristics do not promise that an offer takes the graph. Its plan tells. */
static bool make_plan(known_graph *k, offer *o) {
    if (o->plan || o->is_refused) return !o->is_refused;
    oj_cudnn_descriptors *d = &k->descriptors;
    oj_cudnn_create(d, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, "a plan");
    oj_cudnn_set(d, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, &oj_cudnn);
    oj_cudnn_link(d, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, o->config);
    o->plan = oj_cudnn_finalize(d);
    oj_cudnn_get(d, o->plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1,
                 &o->workspace_bytes);
    o->is_refused = d->status != CUDNN_STATUS_SUCCESS;
    d->status = CUDNN_STATUS_SUCCESS;
    return !o->is_refused;
}

/* That of the factors, where the graph has a product. */
static oj_dtype dtype_of(const oj_cudnn_form *form) {
    for (const oj_cudnn_node *node = form->nodes; node < form->nodes + form->node_count; node++)
        if (node->kind == OJ_CUDNN_MATMUL || node->axes > 0) return form->tensors[node->ports[1]].view.dtype;
    return form->dtype;
}

static unsigned arithmetic_of(const offer *o, oj_dtype dtype) {
    unsigned arithmetic = 0;
    if ((o->notes & NOTE(TENSOR_CORE)) && dtype != OJ_F64) arithmetic |= OJ_TRUNCATES;
    /* f16, to which inputs are converted, has as many digits as TF32. */
    if ((o->notes & (NOTE(TENSOR_CORE) | NOTE(DOWN_CONVERT_INPUTS))) && dtype == OJ_F32)
        arithmetic |= OJ_TF32;
    if (o->notes & NOTE(REDUCED_PRECISION_REDUCTION)) arithmetic |= OJ_HALF_ACCUMULATOR;
    if (o->notes & (NOTE(FFT) | NOTE(WINOGRAD))) arithmetic |= OJ_TRANSFORM;
    return arithmetic;
}

static int departures_of(const offer *o) {
    return __builtin_popcount(o->notes & ~NOTE(STRICT_NAN_PROP));
}

/* Null if there is none. An engine that turns f32 into f16 runs only by its name. */
static const offer *choose(known_graph *k, int64_t engine) {
    for (int most = engine == PLAINEST_OFFER ? 0 : MOST_NOTES; most <= MOST_NOTES; most++)
        for (offer *o = k->offers; o < k->offers + k->count; o++) {
            bool narrows = dtype_of(&k->form) == OJ_F32 && (o->notes & NOTE(DOWN_CONVERT_INPUTS));
            if ((engine < 0 ? !narrows : o->engine == engine) && departures_of(o) <= most && make_plan(k, o))
                return o;
        }
    return NULL;
}

static oj_status execute(const oj_args *args, const oj_cudnn_graph *g, const offer *o, void *workspace) {
    int64_t ids[OJ_CUDNN_MOST_TENSORS], count = 0;
    void *data[OJ_CUDNN_MOST_TENSORS];
    for (oj_cudnn_id id = 1; id < g->form.tensor_count; id++) {
        if (g->form.tensors[id].place == OJ_CUDNN_VIRTUAL) continue;
        ids[count] = id;
        data[count++] = g->data[id];
    }
    oj_cudnn_descriptors d = {0};
    oj_cudnn_create(&d, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, "the addresses");
    oj_cudnn_set(&d, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, count, ids);
    oj_cudnn_set(&d, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, count, data);
    oj_cudnn_set(&d, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &workspace);
    cudnnBackendDescriptor_t addresses = oj_cudnn_finalize(&d);
    oj_status status = addresses ? oj_cudnn_status(args, cudnnBackendExecute(oj_cudnn, o->plan, addresses),
                                                   "cudnnBackendExecute")
                                 : oj_cudnn_status(args, d.status, d.name);
    oj_cudnn_destroy(&d);
    return status;
}

oj_status oj_cudnn_run_graph(oj_steps *steps, const oj_cudnn_graph *g) {
    engine_steps *e = (engine_steps *)steps;
    const oj_args *args = steps->args;
    if (g->obstacle) return oj_refuse(args->call, OJ_DECLINED, "cuDNN's graphs %s", g->obstacle);
    known_graph *k = NULL;
    OJ_TRY(look_up(args, &g->form, &k));
    const offer *o = choose(k, e->engine);
    e->has_used_engine |= o != NULL;
    if (!o) o = choose(k, PLAINEST_OFFER);
    if (!o) return oj_refuse(args->call, OJ_DECLINED, "no engine of cuDNN's takes the graph");

    size_t used = steps->used;
    void *workspace = oj_steps_take(steps, (size_t)o->workspace_bytes);
    steps->used = used;
    if (!steps->plan) return execute(args, g, o, workspace);
    steps->plan->arithmetic |= arithmetic_of(o, dtype_of(&g->form));
    steps->plan->uses_atomics |= (o->notes & NOTE(NONDETERMINISTIC)) != 0;
    steps->plan->compiles = true;
    return OJ_OK;
}

oj_status oj_cudnn_run_phase(const oj_args *args, oj_status (*phase)(oj_steps *steps), oj_support *plan) {
    const char *variant = args->call->variant;
    engine_steps e = {{args, OJ_AS_GIVEN, .plan = plan}, FIRST_OFFER};
    if (strcmp(variant, "graph") != 0) e.engine = strtol(variant + strlen(ENGINE_PREFIX), NULL, 10);
    OJ_TRY(phase(&e.steps));
    if (!plan || e.engine == FIRST_OFFER || e.has_used_engine || args->call->phase == OJ_BACKWARD)
        return OJ_OK;

    /* Unless backward will use the engine, the check would pass under the name of one that never ran. */
    oj_call backward_call = *args->call;
    oj_args backward = *args;
    backward_call.phase = OJ_BACKWARD;
    backward.call = &backward_call;
    e.steps = (oj_steps){&backward, OJ_AS_GIVEN, .plan = &(oj_support){0}};
    if (args->wanted && phase(&e.steps) == OJ_OK && e.has_used_engine) return OJ_OK;
    return oj_refuse(args->call, OJ_DECLINED, "cuDNN does not offer this engine for any graph of the call");
}
