unit_tests = [
  'ball',
  'chain',
  'dtype',
  'panel',
  'generate',
  'gradients',
  'json',
  'parallel',
  'plan',
  'row_sums',
  'turn',
  'values',
  'vectors',
  'write',
  'reports',
]
if 'grid_sample' in families
  unit_tests += 'cells'
endif
if 'attention' in families
  unit_tests += ['attention_lines', 'pulls']
endif

unit_main = static_library('unit_main', 'main.c', 'same_case.c', include_directories: includes, dependencies: check)
foreach name : unit_tests
  test(name, executable('test_' + name, 'test_' + name + '.c', link_whole: unit_main, dependencies: [harness, blas, check]),
    env: {'OJ_SOURCE_DIR': meson.project_source_root()}, timeout: 600)
endforeach

# Against the shared library, as a user's program is.
test('library', executable('test_library', 'test_library.c', 'main.c', '../plugins/two_devices.c',
  include_directories: includes, link_with: libopjudge, dependencies: [check, libm, threads]), timeout: 600)
