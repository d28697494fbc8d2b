/* SIGINT and SIGTERM as a request to wind down. Another, a second later, ends the process at once. */
#ifndef OJ_HARNESS_WORKER_INTERRUPT_H
#define OJ_HARNESS_WORKER_INTERRUPT_H

void oj_catch_interrupts(void);

/* The signal that came, or 0. */
int oj_interruption(void);

/* Readable once a signal has come; -1 before oj_catch_interrupts. */
int oj_interrupt_fd(void);

#endif
