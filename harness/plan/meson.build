plan_sources = files(
  'cost.c',
  'plan.c',
  'shard.c',
)
harness_sources += plan_sources
