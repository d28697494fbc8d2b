/* Arithmetic on two tensors that broadcast against each other. */
#ifndef OJ_OPS_BINARY_H
#define OJ_OPS_BINARY_H

/* The operators' tags. */
typedef enum oj_binary { OJ_ADD, OJ_SUB, OJ_MUL, OJ_DIV, OJ_POW } oj_binary;

enum { OJ_BINARY_A, OJ_BINARY_B };

#endif
