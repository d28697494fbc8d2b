/* A thread runs until it ends or has to wait, so it gets as far ahead of the others as CUDA allows,
 * and a missing barrier shows. A fiber whose thread has ended takes the next one, so a kernel that
 * never waits needs one fiber and no switch. */
#include "tests/emulator/block.h"

#include "tests/emulator/fiber.h"

#include <string.h>

#define EACH_LANE(lane, mask) \
    for (unsigned left = (mask), lane; left && ((lane) = (unsigned)__builtin_ctz(left), 1); left &= left - 1)

typedef struct thread {
    fiber *carrier;
    uint3 index;
    emulated_exchange exchange;
    unsigned mask;
    int source;
    uint64_t word, result;
} thread;

typedef struct warp {
    unsigned living, waiting; /* lanes */
} warp;

typedef struct block_state {
    const emulated_grid *grid;
    bool backward;
    int size, started, living;
    int at_barrier, votes;
    int ready_count;
    warp warps[EMULATED_MOST_THREADS / EMULATED_WARP];
} block_state;

uint3 threadIdx, blockIdx, blockDim, gridDim;
int emulated_lane;

static block_state block;
static thread threads[EMULATED_MOST_THREADS];
static int ready[EMULATED_MOST_THREADS], at_barrier[EMULATED_MOST_THREADS]; /* numbers of threads */
static int current;

static fiber host, fibers[EMULATED_MOST_THREADS], *idle[EMULATED_MOST_THREADS], *running = &host;
static int fiber_count, idle_count;

static void carry_threads(void);

static void make_current(int number) {
    current = number;
    threadIdx = threads[number].index;
    emulated_lane = number % EMULATED_WARP;
}

static fiber *idle_fiber(void) {
    if (idle_count > 0) return idle[--idle_count];
    fiber_prepare(&fibers[fiber_count], fiber_count, carry_threads);
    return &fibers[fiber_count++];
}

/* Goes on with a thread that is ready, or else a new one, or else returns to the launch. */
static void yield(void) {
    fiber *from = running;
    if (block.ready_count > 0) {
        make_current(ready[--block.ready_count]);
        running = threads[current].carrier;
    } else {
        running = block.started < block.size ? idle_fiber() : &host;
    }
    if (running != from) fiber_switch(from, running);
}

static void open_barrier_if_full(void) {
    if (block.at_barrier < block.living) return;
    for (int i = 0; i < block.at_barrier; i++) {
        threads[at_barrier[i]].result = (uint64_t)block.votes;
        ready[block.ready_count++] = at_barrier[i];
    }
    block.at_barrier = block.votes = 0;
}

static unsigned lanes_with(const thread *lanes, unsigned group, uint64_t word) {
    unsigned found = 0;
    EACH_LANE (lane, group) found |= (unsigned)(lanes[lane].word == word) << lane;
    return found;
}

/* Ends the exchange that a thread waits in, if all its lanes are there and agree on what it is. */
static void exchange_if_full(int number) {
    int first = number - number % EMULATED_WARP;
    warp *w = &block.warps[number / EMULATED_WARP];
    thread *lanes = &threads[first];
    const thread *own = &threads[number];
    unsigned group = own->mask & w->living;
    if (group & ~w->waiting) return;
    EACH_LANE (lane, group)
        if (lanes[lane].mask != own->mask || lanes[lane].exchange != own->exchange) return;
    unsigned ballot = own->exchange == EMULATED_BALLOT ? group & ~lanes_with(lanes, group, 0) : 0;
    EACH_LANE (lane, group) {
        thread *t = &lanes[lane];
        if (t->exchange == EMULATED_SHUFFLE)
            t->result = group >> t->source & 1 ? lanes[t->source].word : UINT64_MAX;
        else
            t->result = t->exchange == EMULATED_MATCH ? lanes_with(lanes, group, t->word) : ballot;
        ready[block.ready_count++] = first + (int)lane;
    }
    w->waiting &= ~group;
}

int emulated_meet_block(int vote) {
    at_barrier[block.at_barrier++] = current;
    block.votes += vote;
    open_barrier_if_full();
    yield();
    return (int)threads[current].result;
}

uint64_t emulated_meet_warp(emulated_exchange exchange, unsigned mask, uint64_t word, int source) {
    thread *t = &threads[current];
    t->exchange = exchange;
    t->mask = mask;
    t->word = word;
    t->source = source;
    block.warps[current / EMULATED_WARP].waiting |= 1U << emulated_lane;
    exchange_if_full(current);
    yield();
    return t->result;
}

/* Nobody waits for a thread that has ended. */
static void end_thread(void) {
    warp *w = &block.warps[current / EMULATED_WARP];
    w->living &= ~(1U << emulated_lane);
    block.living--;
    EACH_LANE (lane, w->waiting)
        if (w->waiting >> lane & 1) exchange_if_full(current - emulated_lane + (int)lane);
    open_barrier_if_full();
}

static void carry_threads(void) {
    for (;;) {
        while (block.ready_count == 0 && block.started < block.size) {
            int turn = block.started++;
            make_current(block.backward ? block.size - 1 - turn : turn);
            threads[current].carrier = running;
            block.grid->run(block.grid);
            end_thread();
        }
        idle[idle_count++] = running;
        yield();
    }
}

bool emulated_run_block(const emulated_grid *grid, bool backward) {
    block = (block_state){.grid = grid, .backward = backward};
    for (unsigned z = 0; z < blockDim.z; z++)
        for (unsigned y = 0; y < blockDim.y; y++)
            for (unsigned x = 0; x < blockDim.x; x++) {
                block.warps[block.size / EMULATED_WARP].living |= 1U << block.size % EMULATED_WARP;
                threads[block.size++].index = (uint3){x, y, z};
            }
    block.living = block.size;
    yield();
    if (block.living > 0) fiber_count = idle_count = 0; /* the waiting fibers are given up */
    return block.living == 0;
}
