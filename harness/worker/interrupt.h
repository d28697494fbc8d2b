/* A request that the whole process wind down. In libopjudge it ends the calls in progress. */
#ifndef OJ_HARNESS_WORKER_INTERRUPT_H
#define OJ_HARNESS_WORKER_INTERRUPT_H

void oj_allow_interruption(void);

/* Undoes that, and forgets the signal. No thread may be waiting for one. */
void oj_end_interruption(void);

/* Safe in a signal handler. */
void oj_interrupt(int signal_number);

/* The signal that came, or 0. */
int oj_interruption(void);

/* Readable once a signal has come; -1 before oj_allow_interruption. */
int oj_interrupt_fd(void);

#endif
