harness_sources += files(
  'locate.c',
)
