/* The operators that only round or reinterpret: cast, bitcast and fill. */
#ifndef OJ_OPS_CAST_H
#define OJ_OPS_CAST_H

enum { OJ_CAST_X };
enum { OJ_CAST_TO, OJ_CAST_SATURATE };
enum { OJ_FILL_SHAPE, OJ_FILL_VALUE, OJ_FILL_DTYPE };

#endif
