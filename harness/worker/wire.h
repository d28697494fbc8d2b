/* A request as bytes. An operator crosses by its name, and a defined one with its whole signature. */
#ifndef OJ_HARNESS_WORKER_WIRE_H
#define OJ_HARNESS_WORKER_WIRE_H

#include "harness/worker/protocol.h"

/* Replaces the text. */
void oj_write_request(oj_text *message, const oj_request *request);

/* A failure shows when the reply is awaited. */
void oj_send_request(int socket, const oj_text *message);

/* The request points into the arena. False once the other side has hung up. */
bool oj_receive_request(int socket, oj_arena *arena, oj_request *request);

#endif
