# The harness is to find these bugs, so no sanitizer may get there first.
foreach name, sources : {
  'planted': ['plain.c', 'elementwise.c', 'norms.c', 'products.c', 'reductions.c', 'sampling.c', 'selection.c',
    'pointwise.c', 'movement.c', 'statistics.c'],
  'planted_half': ['half.c', 'flash.c', 'rows.c'],
  'planted_narrow': ['narrow.c'],
}
  modules += shared_module(name, 'backend.c', sources,
    '../../cpu/threads.c', c_args: '-fno-sanitize=all', name_prefix: '', link_with: cpu_instances,
    dependencies: cpu_dependencies, gnu_symbol_visibility: 'hidden', link_args: '-Wl,--no-undefined',
    install: true, install_dir: module_dir / 'planted/host')
endforeach

modules += shared_module('planted_defined', 'defined.c', c_args: '-fno-sanitize=all', name_prefix: '',
  include_directories: includes, dependencies: libm, gnu_symbol_visibility: 'hidden',
  link_args: '-Wl,--no-undefined', install: true, install_dir: module_dir / 'planted/host')
