/* Coroutines with stacks of their own. */
#ifndef OJ_EMULATOR_FIBER_H
#define OJ_EMULATOR_FIBER_H

/* swapcontext makes a system call for each switch, which is 30 times the cost of the switch. */
#ifdef __x86_64__
typedef struct fiber {
    void *stack_pointer;
} fiber;
#else
#include <ucontext.h>
typedef ucontext_t fiber;
#endif

/* The fiber will start in `entry`, which must not return. `number` is below EMULATED_MOST_THREADS
 * and names its stack. */
void fiber_prepare(fiber *f, int number, void (*entry)(void));

void fiber_switch(fiber *from, fiber *to);

#endif
