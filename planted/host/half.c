#include "planted/host/half.h"

const oj_planted_table oj_planted_backend = {
    "planted_half", OJ_BIT(OJ_F16) | OJ_BIT(OJ_BF16), {oj_planted_flash, oj_planted_rows}};
