ops_sources = files(
  'axes.c',
  'batches.c',
  'definition.c',
  'draw.c',
  'expand.c',
  'expression.c',
  'graph.c',
  'op.c',
  'pointwise.c',
  'promotion.c',
  'revision.c',
  'rules.c',
  'scaling.c',
  'table.c',
)
foreach family : families
  ops_sources += files(family + '.c')
endforeach

ops = declare_dependency(
  link_with: static_library('oj_ops', ops_sources, dependencies: base, pic: true, gnu_symbol_visibility: 'hidden'),
  dependencies: base)
