judge_sources = files(
  'arithmetic.c',
  'copies.c',
  'cuts.c',
  'difference.c',
  'element.c',
  'evaluate.c',
  'inquiry.c',
  'judge.c',
  'moments.c',
  'neighbours.c',
  'oracle.c',
  'packing.c',
  'patterns.c',
  'place.c',
  'spread.c',
  'survey.c',
  'tally.c',
  'variations.c',
  'verdict.c',
  'weigh.c',
)

judge = declare_dependency(
  link_with: static_library('oj_judge', judge_sources, dependencies: reference, c_args: rule_args),
  dependencies: reference)
