#include "tests/emulator/fiber.h"

#include "base/arena.h"
#include "tests/emulator/block.h"

#include <sys/mman.h>

/* The odd cache line keeps the tops of the stacks out of one another's cache sets. */
static const size_t STACK_BYTES = 128 * 1024 + 5 * 64;

static char *stack_of(int number) {
    static char *stacks;
    if (!stacks) {
        size_t bytes = STACK_BYTES * EMULATED_MOST_THREADS;
        stacks = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
        if (stacks == MAP_FAILED) oj_out_of_memory(bytes);
    }
    return stacks + STACK_BYTES * (size_t)number;
}

#ifdef __x86_64__

enum { SAVED_REGISTERS = 6 };

__asm__(".pushsection .text\n"
        ".globl fiber_switch\n"
        ".hidden fiber_switch\n"
        "fiber_switch:\n"
        "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi)\n"
        "mov (%rsi), %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "ret\n"
        ".popsection");

void fiber_prepare(fiber *f, int number, void (*entry)(void)) {
    uintptr_t *top = (uintptr_t *)(stack_of(number) + STACK_BYTES);
    top[-1] = 0; /* the return address of `entry`, where a stack trace ends */
    top[-2] = (uintptr_t)entry;
    f->stack_pointer = top - 2 - SAVED_REGISTERS;
}

#else

void fiber_prepare(fiber *f, int number, void (*entry)(void)) {
    getcontext(f);
    f->uc_stack = (stack_t){.ss_sp = stack_of(number), .ss_size = STACK_BYTES};
    makecontext(f, entry, 0);
}

void fiber_switch(fiber *from, fiber *to) {
    swapcontext(from, to);
}

#endif
