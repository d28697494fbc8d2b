#include "planted/host/host.h"

const oj_planted_table oj_planted_backend = {"planted",
                                             OJ_BIT(OJ_F32) | OJ_BIT(OJ_F16) | OJ_BIT(OJ_BF16),
                                             {oj_planted_elementwise, oj_planted_reductions, oj_planted_norms,
                                              oj_planted_products, oj_planted_sampling, oj_planted_selection,
                                              oj_planted_pointwise, oj_planted_movement,
                                              oj_planted_statistics}};
