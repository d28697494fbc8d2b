kernels_sources = files(
  'binary_terms.c',
  'codes.c',
  'elementwise.c',
  'gemm.c',
  'kernel.c',
  'move.c',
  'place.c',
  'problem.c',
  'region.c',
  'statistic.c',
  'sweep.c',
)

kernel_support = declare_dependency(
  link_with: static_library('oj_kernels', kernels_sources, dependencies: ops, pic: true,
    gnu_symbol_visibility: 'hidden'),
  dependencies: ops)
