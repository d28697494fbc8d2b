/* Terms pass through a buffer that stays in the first-level cache, so one set of loops serves every
 * operator. Where there are too few results to occupy the threads, the reduced positions are cut into
 * chunks, by the shape alone, and a second sweep combines the chunks' results. */
#include "cpu/sweep.h"

enum { RUN = 1024, TASK_TERMS = 16384, ENOUGH_TASKS = 128, LEAST_CHUNK_ROWS = 64, LEAST_STREAMED_RUN = 256 };

typedef struct cursor {
    int64_t index[OJ_MAX_RANK], at[OJ_SWEEP_OPERANDS];
} cursor;

OJ_INLINE void seek(cursor *c, const oj_nest *nest, int64_t position) {
    for (int k = 0; k < OJ_SWEEP_OPERANDS; k++) c->at[k] = 0;
    c->index[0] = 0;
    for (int level = 0; level < nest->depth; level++) {
        const oj_loop *loop = &nest->loops[level];
        c->index[level] = 0;
        if (position == 0) continue;
        c->index[level] = position % loop->size;
        position /= loop->size;
        for (int k = 0; k < OJ_SWEEP_OPERANDS; k++) c->at[k] += c->index[level] * loop->strides[k];
    }
}

/* At most to the end of the innermost loop. */
OJ_INLINE void advance(cursor *c, const oj_nest *nest, int64_t steps) {
    for (int level = 0; level < nest->depth; level++, steps = 1) {
        const oj_loop *loop = &nest->loops[level];
        bool wraps = c->index[level] + steps == loop->size;
        if (wraps) steps -= loop->size;
        c->index[level] += steps;
        for (int k = 0; k < OJ_SWEEP_OPERANDS; k++) c->at[k] += steps * loop->strides[k];
        if (!wraps) return;
    }
}

OJ_INLINE int64_t run_length(const cursor *c, const oj_nest *nest, int64_t most) {
    return oj_min(most, nest->loops[0].size - c->index[0]);
}

/* Some results, over some of the reduced positions. `to` is the first one's place. */
typedef struct task {
    real *to;
    int64_t first, count;
    int64_t begin, end;
    real divisor;
    bool streams; /* whatever has the space's shape */
} task;

static void copy_run(real *to, const real *from, int64_t count, bool streams) {
    if (streams)
        oj_stream_bytes((char *)to, (const char *)from, (size_t)count * sizeof *to);
    else
        memcpy(to, from, (size_t)count * sizeof *to);
}

/* Where the terms of a run lie: in `to`, or in the operand itself. */
OJ_INLINE const real *terms_at(const oj_sweep_job *job, const task *t, const cursor *kept,
                               const cursor *reduced, oj_terms to) {
    const oj_loop *inner = job->sweep.along_rows ? job->sweep.reduced.loops : job->sweep.kept.loops;
    const int64_t first = kept->at[0] + reduced->at[0];
    if (job->copy) copy_run(job->copy + first, job->operands[0] + first, to.count, t->streams);
    if (!job->terms && inner->strides[0] != 0) return job->operands[0] + first;
    if (job->terms) {
        oj_run runs[OJ_SWEEP_OPERANDS] = {0};
        for (int k = 0; k < OJ_SWEEP_OPERANDS && job->operands[k]; k++)
            runs[k] = (oj_run){job->operands[k] + kept->at[k] + reduced->at[k], inner->strides[k] != 0};
        to.parameter = job->parameter;
        job->terms(job->kind, to, runs);
    } else {
        vreal repeated = v_set(job->operands[0][first]);
        V_WRITE(to.data, to.count, to.streams, i, n, repeated);
    }
    return to.data;
}

OJ_INLINE real identity(bool largest) {
    return largest ? -INFINITY : 0;
}

OJ_INLINE vreal combine(bool largest, vreal a, vreal b) {
    return largest ? v_max_nan(a, b) : a + b;
}

/* Four chains hide the latency of one. */
OJ_INLINE vreal fold_run(bool largest, const real *terms, int64_t count) {
    const vreal none = v_set(identity(largest));
    vreal chains[4] = {none, none, none, none};
    int64_t i = 0;
    for (; i + 4 * V_LANES <= count; i += 4 * V_LANES)
#pragma GCC unroll 4
        for (int k = 0; k < 4; k++) {
            v_look_ahead(terms + i + k * V_LANES);
            chains[k] = combine(largest, chains[k], v_load(terms + i + k * V_LANES));
        }
    for (; i < count; i += V_LANES)
        chains[0] = combine(largest, chains[0], v_load_or(terms + i, count - i, identity(largest)));
    return combine(largest, combine(largest, chains[0], chains[1]), combine(largest, chains[2], chains[3]));
}

OJ_INLINE void reduce_rows(const oj_sweep_job *job, bool largest, task t) {
    const oj_sweep *sweep = &job->sweep;
    _Alignas(64) real buffer[RUN];
    cursor kept, reduced;
    seek(&kept, &sweep->kept, t.first);
    for (int64_t i = 0; i < t.count; i++, advance(&kept, &sweep->kept, 1)) {
        vreal total = v_set(identity(largest));
        seek(&reduced, &sweep->reduced, t.begin);
        for (int64_t left = t.end - t.begin, run; left > 0; left -= run) {
            run = run_length(&reduced, &sweep->reduced, oj_min(left, RUN));
            const real *terms = terms_at(job, &t, &kept, &reduced, (oj_terms){buffer, run});
            total = combine(largest, total, fold_run(largest, terms, run));
            advance(&reduced, &sweep->reduced, run);
        }
        t.to[i] = largest ? v_largest(total) : v_sum(total);
    }
}

/* The first row goes straight to the result, so without reduced axes this is an elementwise map. */
OJ_INLINE void reduce_columns(const oj_sweep_job *job, bool largest, task t) {
    const oj_sweep *sweep = &job->sweep;
    _Alignas(64) real buffer[RUN];
    const bool maps = sweep->reduced.count == 1, streams = maps && t.streams;
    const int64_t longest = maps && !job->copy ? t.count : RUN;
    cursor kept, reduced;
    seek(&kept, &sweep->kept, t.first);
    for (int64_t done = 0, run; done < t.count; done += run) {
        real *to = t.to + done;
        run = run_length(&kept, &sweep->kept, oj_min(t.count - done, longest));
        seek(&reduced, &sweep->reduced, t.begin);
        const real *terms = terms_at(job, &t, &kept, &reduced, (oj_terms){to, run, streams});
        if (terms != to) copy_run(to, terms, run, streams);
        for (int64_t row = t.begin + 1; row < t.end; row++) {
            advance(&reduced, &sweep->reduced, 1);
            terms = terms_at(job, &t, &kept, &reduced, (oj_terms){buffer, run});
            V_EACH_VECTOR(
                i, n, run,
                v_store_part(to + i, combine(largest, v_load_part(to + i, n), v_load_part(terms + i, n)), n));
        }
        advance(&kept, &sweep->kept, run);
    }
}

static void OJ_TYPED(sweep_task)(const oj_sweep_job *job, task t) {
    if (t.begin == t.end)
        memset(t.to, 0, (size_t)t.count * sizeof *t.to);
    else if (job->sweep.along_rows)
        job->largest ? reduce_rows(job, true, t) : reduce_rows(job, false, t);
    else
        job->largest ? reduce_columns(job, true, t) : reduce_columns(job, false, t);
    if (t.streams) v_finish_streams();
    if (t.divisor != 0)
        V_EACH_VECTOR(i, n, t.count, v_store_part(t.to + i, v_load_part(t.to + i, n) / t.divisor, n));
}

/* A task has `results` results and one chunk. */
typedef struct cut {
    int64_t results, groups, chunk, chunks;
} cut;

static cut cut_up(const oj_sweep *sweep) {
    int64_t results = oj_max(sweep->kept.count, 1), terms = oj_max(sweep->reduced.count, 1);
    cut c = {.results = oj_max(TASK_TERMS / terms, 1)};
    if (!sweep->along_rows) c.results = oj_max(c.results, oj_min(sweep->kept.loops[0].size, RUN));
    c.results = oj_min(c.results, results);
    c.groups = oj_ceil_div(results, c.results);
    int64_t least = oj_max(TASK_TERMS / c.results, LEAST_CHUNK_ROWS);
    c.chunk = oj_max(oj_ceil_div(terms, oj_ceil_div(ENOUGH_TASKS, c.groups)), least);
    c.chunks = oj_ceil_div(terms, c.chunk);
    return c;
}

size_t oj_sweep_workspace(const oj_sweep *sweep) {
    int64_t chunks = cut_up(sweep).chunks;
    return chunks > 1 ? (size_t)(chunks * sweep->kept.count) * sizeof(real) : 0;
}

/* `to` has a row of results for each chunk. */
static void run_tasks(const oj_sweep_job *job, cut c, real *to) {
    const int64_t results = job->sweep.kept.count, terms = job->sweep.reduced.count;
    const oj_nest *inner = job->sweep.along_rows ? &job->sweep.reduced : &job->sweep.kept;
    const bool streams = inner->loops[0].size >= LEAST_STREAMED_RUN &&
                         oj_should_stream((size_t)(results * terms) * sizeof(real));
    OJ_PARALLEL_FOR(results * oj_max(terms, 1) * job->cost)
    for (int64_t i = 0; i < c.chunks * c.groups; i++) {
        int64_t chunk = i / c.groups, first = i % c.groups * c.results, begin = chunk * c.chunk;
        task t = {.to = to + chunk * results + first,
                  .first = first,
                  .count = oj_min(c.results, results - first),
                  .begin = begin,
                  .end = oj_min(begin + c.chunk, terms),
                  .divisor = c.chunks == 1 ? job->divisor : 0,
                  .streams = streams};
        OJ_TYPED(sweep_task)(job, t);
    }
}

void oj_run_sweep(const oj_sweep_job *job, real *result, void *workspace) {
    const int64_t results = job->sweep.kept.count;
    if (results == 0) return;
    cut c = cut_up(&job->sweep);
    run_tasks(job, c, c.chunks == 1 ? result : workspace);
    if (c.chunks == 1) return;

    oj_desc partial = oj_desc_make(OJ_REAL_DTYPE, 2, (int64_t[]){c.chunks, results});
    oj_desc whole = oj_desc_make(OJ_REAL_DTYPE, 1, &results);
    oj_sweep_job rest = {oj_plan_sweep(&partial, &whole, (const oj_desc *[]){&partial, NULL, NULL}),
                         {workspace},
                         .cost = 1,
                         .largest = job->largest,
                         .divisor = job->divisor};
    run_tasks(&rest, (cut){RUN, oj_ceil_div(results, RUN), c.chunks, 1}, result);
}
