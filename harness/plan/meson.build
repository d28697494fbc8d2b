harness_sources += files(
  'cost.c',
  'plan.c',
  'shard.c',
)
