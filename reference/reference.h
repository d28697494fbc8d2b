/* What an operator means. A reference is a few passes; each cuts its results into independent
 * slices and puts one ball for every element. The balls are kept, or judged as they come, so a
 * tensor of any size streams. */
#ifndef OJ_REFERENCE_REFERENCE_H
#define OJ_REFERENCE_REFERENCE_H

#include "base/gpu.h"
#include "ops/op.h"
#include "reference/balls.h"
#include "reference/sum.h"

/* Results are numbered: the operator's own, then the gradient of each input. */
#define OJ_GRAD(input) (OJ_MAX_OUTPUTS + (input))
enum {
    OJ_MAX_RESULTS = OJ_MAX_OUTPUTS + OJ_MAX_INPUTS,
    OJ_FORWARD_RESULTS = (1 << OJ_MAX_OUTPUTS) - 1,
    OJ_BACKWARD_RESULTS = (1 << OJ_MAX_RESULTS) - 1 - OJ_FORWARD_RESULTS,
};

/* An element at a jump, a kink or a tie, where more than one value is right. */
typedef struct oj_jump {
    const oj_ball *sides; /* the first is the nominal one */
    int count;
    bool between;    /* so is everything between the two sides */
    oj_ball blurred; /* optional: one ball for later steps, which knows how likely each side is */
} oj_jump;

/* Stands in kept planes where the sink was given a jump instead. */
OJ_INLINE_RULE oj_ball oj_jump_mark(void) {
    return oj_around(0, -1);
}

OJ_INLINE_RULE bool oj_is_jump_mark(oj_ball a) {
    return a.r < 0;
}

/* A jump whose sides have one value is none. Then `widest` stands for it. */
OJ_INLINE_RULE bool oj_is_jump(const oj_jump *jump, oj_ball *widest) {
    bool alike = true;
    *widest = jump->sides[0];
    for (int side = 1; side < jump->count; side++) {
        if (oj_is_unspecified(jump->sides[side])) *widest = jump->sides[side];
        alike &= jump->sides[side].v == jump->sides[0].v;
        *widest = oj_widen_to(*widest, jump->sides[side]);
    }
    return !alike && !oj_is_unspecified(*widest);
}

/* Of the tiles that a reference produces. */
enum { OJ_TILE_LENGTH = 256 };

/* A run of a result's elements: ball k of the planes is element first + k step. */
typedef struct oj_tile {
    int64_t first, step, count;
    oj_planes planes;
} oj_tile;

/* Neighbouring elements of a result, on the GPU. Where ball k is a jump mark, `jumps[k]` has the sides. */
typedef struct oj_gpu_tile {
    int64_t first, count;
    oj_planes planes;
    struct oj_sides *jumps;
} oj_gpu_tile;

/* Lets a call use an engine, and says which one did any of its work. */
typedef struct oj_engine_use {
    double least_flops; /* of a step whose products go to OpenBLAS */
    bool serial;        /* on the GPU, every sum is taken by the scalar rule and none by cuBLAS */
    const char *used;   /* or null */
    bool used_cublas;
} oj_engine_use;

/* Hears now and then how much of a pass is done that has taken `seconds` so far, and last of all 1. */
typedef void (*oj_progress_fn)(const oj_problem *p, bool backward, double share, double seconds);

/* What an evaluation is run with. Each is optional. */
typedef struct oj_means {
    int (*interruption)(void); /* once it is not 0, the slices that are left are given up */
    oj_engine_use *engine;
    oj_progress_fn progress;
    /* An element of a primitive's one wanted result. The host then evaluates just the slice that has it, and
     * nothing if the pass has no `slice_of`. */
    const int64_t *only;
} oj_means;

/* Where the balls go. Several threads call it at once, each with its own number below OJ_MAX_THREADS. */
typedef struct oj_sink {
    void (*tile)(void *context, int thread, int result, const oj_tile *tile);
    void (*jump)(void *context, int thread, int result, int64_t i, const oj_jump *jump);
    void *context;
    /* Optional, by result: where there are planes, the balls are stored there and not passed to `tile`. */
    const oj_planes *kept;
    oj_means means;

    /* These two are set just where the operands lie on the GPU. A result comes wholly from there, or else,
     * where the engine does not have it, from the host after a call of `before_host`. */
    void (*gpu_tile)(void *context, int result, const oj_gpu_tile *tile);
    void (*before_host)(void *context, int result, const oj_balls *upstream);
} oj_sink;

static inline bool oj_is_interrupted(const oj_sink *sink) {
    return sink->means.interruption && sink->means.interruption();
}

/* Gives `tile` and `jump` a copy of a tile from the GPU. */
void oj_pass_to_host(const oj_sink *sink, int result, const oj_gpu_tile *tile);

/* One thread's way to the sink, for one result. */
typedef struct oj_outlet {
    bool kept;    /* the tile's planes are the whole result's */
    oj_tile tile; /* else the balls that the sink has yet to see */
    int64_t put;
} oj_outlet;

typedef struct oj_ref {
    const oj_problem *p;
    const oj_rounding *how;
    const oj_balls *in;       /* by input; contiguous whatever the layout under test */
    const oj_balls *upstream; /* by output: its gradient, so the first is y's */
    /* By result: what the backend gave, for a pass that `follows`. `data` is null where it gave none. */
    const oj_array *got;
    unsigned wanted; /* OJ_BIT of each result that someone is waiting for */
    const oj_sink *sink;

    const void *shared; /* what the pass's `prepare` returned */
    oj_arena *scratch;  /* freed after each `eval`; in `prepare`, after the pass */
    int thread;
    oj_outlet outlets[OJ_MAX_RESULTS];
} oj_ref;

typedef struct oj_pass {
    unsigned results; /* OJ_BIT of each; all forward or all backward */
    int64_t (*slices)(const oj_problem *p);
    /* Puts each element of each wanted result in slices [begin, end), once. */
    void (*eval)(oj_ref *ref, int64_t begin, int64_t end);
    const void *(*prepare)(oj_ref *ref); /* optional: work that all slices share */
    bool follows;                        /* reads `got`, so its balls cannot serve another backend */
    int64_t (*slice_of)(const oj_ref *ref, int64_t element); /* optional; after `prepare` */
} oj_pass;

enum { OJ_MAX_PASSES = 6 };

/* Each family's file defines `const oj_reference oj_references_FAMILY[]`, ended by {0}. */
typedef struct oj_reference {
    const char *op;
    oj_pass passes[OJ_MAX_PASSES + 1];
} oj_reference;

static inline bool oj_wants(const oj_ref *ref, int result) {
    return ref->wanted & OJ_BIT(result);
}

/* Adds a ball to the result's tile, which goes to the sink when it is full or the ball does not continue it.
 */
void oj_put_in_tile(oj_ref *ref, int result, int64_t i, oj_ball ball);

/* The ball is the value before its last rounding, to the result's dtype: the judge allows for that.
 * So a correctly rounded operator puts oj_exact of the true value. An unwanted result is dropped. */
static inline void oj_put(oj_ref *ref, int result, int64_t i, oj_ball ball) {
    if (!oj_wants(ref, result)) return;
    oj_outlet *outlet = &ref->outlets[result];
    outlet->put++;
    if (outlet->kept)
        oj_planes_set(&outlet->tile.planes, i, ball);
    else
        oj_put_in_tile(ref, result, i, ball);
}

void oj_put_jump(oj_ref *ref, int result, int64_t i, const oj_jump *jump);

/* Any one of `count` balls is right. The first is the nominal one. */
void oj_put_any(oj_ref *ref, int result, int64_t i, const oj_ball *sides, int count);

/* Both balls are right, and so is everything between them. */
void oj_put_between(oj_ref *ref, int result, int64_t i, oj_ball a, oj_ball b);

/* OJ_BIT of each result whose pass `follows`. */
unsigned oj_following_results(const oj_op *op);

/* The dtype and shape of a result. */
static inline const oj_desc *oj_result_desc(const oj_problem *p, int result) {
    return result < OJ_MAX_OUTPUTS ? &p->out[result] : &p->in[result - OJ_MAX_OUTPUTS];
}

/* Runs the passes that yield `request->wanted`, on several threads where that pays. The request
 * has the members up to `sink`. Fails on an interruption, or on a defect in a reference. */
bool oj_evaluate(const oj_ref *request, oj_error *error);

/* ---- In the CUDA engine (base/gpu.h) ---- */

OJ_ENGINE_EXPORT bool oj_engine_knows(const oj_op *op);

/* Puts those of the wanted results that it can, and returns them. */
OJ_ENGINE_EXPORT unsigned oj_engine_evaluate(oj_ref *ref);

#endif
