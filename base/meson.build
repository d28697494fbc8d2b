base = declare_dependency(
  link_with: static_library('oj_base',
    'arena.c',
    'array.c',
    'blocks.c',
    'cgroup.c',
    'conversion.c',
    'dtype.c',
    'error.c',
    'gpu.c',
    'locate.c',
    'memory.c',
    'parallel.c',
    'rescue.c',
    'text.c',
    include_directories: includes, pic: true, gnu_symbol_visibility: 'hidden'),
  include_directories: includes,
  dependencies: [libm, threads, dl])

# Apart from `base`, so that the backends and libopjudge do not link cJSON.
json = declare_dependency(
  link_with: static_library('oj_json',
    'json.c',
    'json_scan.c',
    'json_text.c',
    'json_value.c',
    dependencies: [base, cjson]),
  dependencies: [base, cjson])

# OpenBLAS is opened at run time, so only its header and its place are needed here.
openblas = dependency('openblas')
blas_header = openblas.partial_dependency(compile_args: true, includes: true)
blas = declare_dependency(
  link_with: static_library('oj_blas', 'blas.c', dependencies: [base, blas_header], pic: true,
    c_args: '-DOJ_OPENBLAS_DIR="' + openblas.get_variable(pkgconfig: 'libdir', default_value: '') + '"',
    gnu_symbol_visibility: 'hidden'),
  dependencies: [base, blas_header])
