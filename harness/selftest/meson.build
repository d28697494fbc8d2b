harness_sources += files(
  'bugs.c',
  'hunt.c',
  'show.c',
)
