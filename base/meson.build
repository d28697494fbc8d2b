base = declare_dependency(
  link_with: static_library('oj_base',
    'arena.c',
    'array.c',
    'dtype.c',
    'error.c',
    'parallel.c',
    'text.c',
    include_directories: includes, pic: true, gnu_symbol_visibility: 'hidden'),
  include_directories: includes,
  dependencies: [libm, threads])
