library_sources = files(
  'check.c',
  'conclusion.c',
  'context.c',
  'last_words.c',
  'save.c',
  'sigint.c',
  'spare.c',
)

# It links no OpenMP, BLAS or CUDA, which would clash with a framework's own copies. An exit handler
# points into it, so it stays loaded.
libopjudge = shared_library('opjudge', library_sources,
  objects: worker_library.extract_objects('crash.c', 'serve.c'), dependencies: harness, gnu_symbol_visibility: 'hidden',
  link_args: ['-Wl,--exclude-libs,ALL', '-Wl,-z,nodelete'], soversion: soversion, install: true,
  install_dir: library_dir)
modules += libopjudge
