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
# A chain asks for the shapes of products and slices in any build.
foreach family : all_families
  if family in families or family in ['matmul', 'move']
    ops_sources += files(family + '.c')
  endif
endforeach

ops = declare_dependency(
  link_with: static_library('oj_ops', ops_sources, dependencies: base, pic: true, gnu_symbol_visibility: 'hidden'),
  dependencies: base)
