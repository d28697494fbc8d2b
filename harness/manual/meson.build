harness_sources += files(
  'example.c',
  'markdown.c',
  'schema.c',
  'wording.c',
)
