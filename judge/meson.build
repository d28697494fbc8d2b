judge_sources = files(
  'difference.c',
  'element.c',
  'judge.c',
  'neighbours.c',
  'oracle.c',
  'patterns.c',
  'survey.c',
  'verdict.c',
)

judge = declare_dependency(
  link_with: static_library('oj_judge', judge_sources, dependencies: reference),
  dependencies: reference)
