/* The operators that only round: cast and fill. */
#ifndef OJ_OPS_CAST_H
#define OJ_OPS_CAST_H

enum { OJ_CAST_X };
enum { OJ_CAST_TO };
enum { OJ_FILL_SHAPE, OJ_FILL_VALUE, OJ_FILL_DTYPE };

#endif
