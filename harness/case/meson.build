harness_sources += files(
  'layout.c',
)
