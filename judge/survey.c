#include "judge/survey.h"

#include "judge/place.h"

enum { MOST_ROWS = 16, MOST_COLUMNS = 32 };

typedef struct visit {
    int result;
    oj_surveyor host;
    float *gpu_cells; /* once a tile has come from there */
    oj_arena arena;
} visit;

static void record(const oj_surveyor *s, int64_t i, oj_ball ball, const oj_jump *jump) {
    float share = oj_survey_element(s, i, ball, jump), seen = 0;
    float *cell = s->map.cells && share > 0 ? oj_cell_of(s, i) : NULL;
    if (cell) __atomic_load(cell, &seen, __ATOMIC_RELAXED);
    while (cell && seen < share &&
           !__atomic_compare_exchange(cell, &seen, &share, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
}

static void survey_tile(void *context, int thread, int result, const oj_tile *tile) {
    (void)thread;
    (void)result;
    for (int64_t k = 0, i = tile->first; k < tile->count; k++, i += tile->step) {
        oj_ball ball = oj_planes_at(&tile->planes, k);
        if (!oj_is_jump_mark(ball)) record(&((visit *)context)->host, i, ball, NULL);
    }
}

static void survey_jump(void *context, int thread, int result, int64_t i, const oj_jump *jump) {
    (void)thread;
    (void)result;
    record(&((visit *)context)->host, i, oj_jump_mark(), jump);
}

static size_t bytes_of(const oj_heat_map *map) {
    return (size_t)map->rows * (size_t)map->columns * sizeof(float);
}

static void survey_gpu_tile(void *context, int result, const oj_gpu_tile *tile) {
    (void)result;
    visit *v = context;
    const oj_surveyor *host = &v->host;
    const size_t count = (size_t)tile->count;
    oj_arena scratch = {0};
    if (host->map.cells && !v->gpu_cells) v->gpu_cells = oj_zeros_on(true, &v->arena, bytes_of(&host->map));
    oj_surveyor s = {host->gauge, tile->first, .map = {host->map.rows, host->map.columns, v->gpu_cells}};
    if (host->share) {
        s.expected = oj_room_on(true, &scratch, count * sizeof(double));
        s.radius = oj_room_on(true, &scratch, count * sizeof(double));
        s.share = oj_room_on(true, &scratch, count * sizeof(float));
    }
    OJ_ENGINE(oj_engine_survey)(&s, tile);
    if (host->share) {
        OJ_ENGINE(oj_engine_download)(host->expected + tile->first, s.expected, count * sizeof(double));
        OJ_ENGINE(oj_engine_download)(host->radius + tile->first, s.radius, count * sizeof(double));
        OJ_ENGINE(oj_engine_download)(host->share + tile->first, s.share, count * sizeof(float));
    }
    oj_arena_free(&scratch);
}

static void expect_on_host(void *context, int result, const oj_balls *upstream) {
    (void)result;
    (void)upstream;
    visit *v = context;
    oj_array *got = &v->host.gauge.got;
    *got = (oj_array){got->desc, oj_copy_on(false, &v->arena, got->data, oj_bytes(&got->desc))};
}

static bool visit_result(void *context, oj_oracle *oracle, const oj_answers *answers, oj_error *error) {
    visit v = *(visit *)context;
    const oj_heat_map *map = &v.host.map;
    v.host.gauge.got = answers->got[v.result];
    if (map->cells) memset(map->cells, 0, bytes_of(map));
    oj_sink sink = {survey_tile, survey_jump, &v, .gpu_tile = survey_gpu_tile, .before_host = expect_on_host};
    bool ok = oj_oracle_visit(oracle, answers, false, &sink, error);
    if (v.gpu_cells) OJ_ENGINE(oj_engine_download)(map->cells, v.gpu_cells, bytes_of(map));
    oj_arena_free(&v.arena);
    return ok;
}

bool oj_survey_make(oj_survey *survey, oj_heat_map *map, oj_arena *arena, oj_oracle *oracle,
                    const oj_answers *answers, int result, const oj_judgement *judgement, oj_error *error) {
    visit v = {result, .host.gauge = {.more = answers->resolution ? answers->resolution[result] : 0,
                                      .coherence = fmax(judgement->coherence, 1)}};
    if (map) v.host.map = *map;
    if (survey) {
        oj_desc desc = answers->got[result].desc;
        desc.dtype = OJ_F64;
        v.host.expected = (survey->expected = oj_array_new(arena, &desc)).data;
        v.host.radius = (survey->radius = oj_array_new(arena, &desc)).data;
        desc.dtype = OJ_F32;
        v.host.share = (survey->share = oj_array_new(arena, &desc)).data;
    }
    oj_answers one = *answers;
    one.results = oj_set_of(result);
    return oj_in_best_place(oracle, &one, visit_result, &v, error);
}

oj_heat_map *oj_heat_map_for(oj_arena *arena, const oj_desc *desc) {
    oj_heat_map *map = OJ_NEW(arena, oj_heat_map, 1);
    map->rows = (int)oj_min(desc->rank > 1 ? desc->shape[desc->rank - 2] : 1, MOST_ROWS);
    map->columns = (int)oj_min(desc->rank > 0 ? desc->shape[desc->rank - 1] : 1, MOST_COLUMNS);
    map->cells = oj_alloc(arena, bytes_of(map));
    return map;
}
