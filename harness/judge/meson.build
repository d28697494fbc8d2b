harness_sources += files(
  'difference.c',
  'element.c',
  'judge.c',
  'neighbours.c',
  'oracle.c',
  'patterns.c',
  'survey.c',
)
