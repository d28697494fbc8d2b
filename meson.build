project('opjudge', 'c',
  version: '0.1.0',
  meson_version: '>=1.0.0',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized', 'libdir=lib',
    'pkgconfig.relocatable=true'])

# A family has a file of its name in ops/, reference/, cpu/ and cuda/, and in cuda/cudnn/ or
# cuda/cublas/ where that library has its operators.
all_families = [
  'grid_sample',
  'affine_grid',
  'conv',
  'matmul',
  'attention',
  'batch_norm',
  'norm',
  'softmax',
  'cross_entropy',
  'unary',
  'binary',
  'logic',
  'cast',
  'quantized',
  'reduce',
  'statistic',
  'truth',
  'cumsum',
  'product',
  'interpolate',
  'pad',
  'pool',
  'sort',
  'index',
  'place',
  'move',
  'arange',
]

fs = import('fs')
cc = meson.get_compiler('c')

families = []
family_rows = []
foreach family : all_families
  if (get_option('families') == [] or family in get_option('families')) and fs.exists('ops' / family + '.c')
    families += family
    family_rows += 'X(' + family + ')'
  endif
endforeach
configure_file(output: 'families.h', configuration: {'OJ_FAMILIES(X)': ' '.join(family_rows)})

add_project_arguments('-D_GNU_SOURCE', '-fno-math-errno', '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes',
  '-Wformat=2', '-Wno-format-nonliteral', '-Wvla', '-Wno-missing-field-initializers',
  cc.get_supported_arguments('-Wno-format-truncation'), language: 'c')

# They are all that a stack trace needs, and full debug information doubles the build time of inlined loops.
only_line_tables = get_option('buildtype') == 'debugoptimized' ? ['-g1'] : []

cc.check_header('dlpack/dlpack.h', required: true)
includes = include_directories('.', 'include')
libm = cc.find_library('m')
threads = dependency('threads')
dl = dependency('dl')
cjson = dependency('libcjson')

# A wheel holds a whole prefix inside its package.
root = ''
if get_option('wheel')
  site_packages = import('python').find_installation(pure: false).get_install_dir()
  root = site_packages / 'opjudge/prefix'
endif
library_dir = root / get_option('libdir')
module_dir = library_dir / 'opjudge'
data_dir = root / get_option('datadir') / 'opjudge'
modules = []
not_built = []
soversion = '1'
# For commands other than the C compiler's. The relative form lets ccache serve several build folders.
source_root = meson.is_subproject() ? meson.project_source_root() : '@SOURCE_ROOT@'

subdir('base')
subdir('ops')
subdir('reference')
subdir('kernels')
subdir('cpu')
subdir('cuda')
subdir('planted')
subdir('judge')
subdir('engine')
subdir('reports')
subdir('definitions')
subdir('harness')

# The program finds its files by these relative paths, so a prefix or a checkout can be moved.
bin_dir = get_option('prefix') / get_option('bindir')
relative = [find_program('realpath', native: true), '--canonicalize-missing', '--relative-to']
config = configuration_data()
foreach name, folder : {'OJ_BIN_TO_LIB': get_option('libdir'), 'OJ_BIN_TO_DATA': get_option('datadir') / 'opjudge'}
  path = run_command(relative, bin_dir, '--no-symlinks', get_option('prefix') / folder, check: true)
  config.set_quoted(name, path.stdout().strip())
endforeach
path = run_command(relative, get_option('prefix') / get_option('libdir'), '--no-symlinks', bin_dir, check: true)
config.set_quoted('OJ_LIB_TO_BIN', path.stdout().strip())
config.set_quoted('OJ_LIBRARY_TO_BUILD', '../..')
config.set10('OJ_ALL_FAMILIES', families == all_families)
config.set_quoted('OJ_VERSION', meson.project_version())
config.set_quoted('OJ_NOT_BUILT', ', '.join(not_built))
config.set_quoted('OJ_LIBRARY_NAME', 'libopjudge.so.' + soversion)
config.set_quoted('OJ_BUILT_LIBRARY', 'harness/library/libopjudge.so')
configure_file(output: 'config.h', configuration: config)
configure_file(output: 'opjudge-uninstalled.txt', capture: true,
  command: [relative, meson.current_build_dir(), meson.current_source_dir()])

opjudge = executable('opjudge', cli_sources, dependencies: harness, install: true,
  install_dir: root / get_option('bindir'))

# All that a run needs, and the headers that a linter does.
product = [opjudge, modules]
alias_target('product', product)
alias_target('generated', page, embedded_definitions)

# A plug-in needs the headers and links nothing.
if not get_option('wheel')
  import('pkgconfig').generate(name: 'opjudge', description: 'Headers for opjudge backends',
    variables: ['pkgdatadir=' + '${prefix}' / data_dir])
  import('pkgconfig').generate(name: 'libopjudge', description: 'Checks kernels inside a process',
    libraries: ['-L${libdir}', '-Wl,-rpath,${libdir}', '-lopjudge'])
endif
meson.override_dependency('libopjudge', declare_dependency(include_directories: 'include', link_with: libopjudge))
meson.override_dependency('opjudge', declare_dependency(include_directories: 'include'))
meson.override_find_program('opjudge', opjudge)

install_subdir('include/opjudge', install_dir: root / get_option('includedir'))
install_subdir('cases', install_dir: data_dir)
install_subdir('bench/cases', install_dir: data_dir / 'bench')
install_data('bench/ceiling.json', install_dir: data_dir / 'bench')
install_subdir('known', install_dir: data_dir)
subdir('python')

# The program writes these itself, from its tables: by command, the file and its folder.
if meson.can_run_host_binaries()
  foreach command, file : {
    'schema': ['case.schema.json', data_dir],
    'man': ['opjudge.1', root / get_option('mandir') / 'man1'],
    'completion': ['opjudge.bash', root / get_option('datadir') / 'bash-completion/completions'],
  }
    custom_target(output: file[0], command: [opjudge, command], capture: true, install: true, install_dir: file[1])
  endforeach
endif

if get_option('tests').enabled() or not (meson.is_subproject() or get_option('wheel'))
  subdir('tests')
endif
