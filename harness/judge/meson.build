harness_sources += files(
  'difference.c',
  'element.c',
  'judge.c',
  'oracle.c',
  'survey.c',
)
