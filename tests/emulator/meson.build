# The cuda backend's own sources, compiled for the host against the stand-in for the toolkit.
cxx = find_program(cc.get_id() == 'clang' ? 'clang++' : 'g++', 'c++', required: get_option('tests'))
if not cxx.found()
  subdir_done()
endif

# A GPU faults on a misaligned access, so the emulator traps on one.
compile_emulated = (ccache.found() ? [ccache] : []) + [cxx, '-x', 'c++', '-std=c++17', '-O1', '-g1',
  '-fPIC', '-fvisibility=hidden', '-fno-exceptions', '-fno-threadsafe-statics', '-fno-strict-aliasing',
  '-fno-math-errno', '-fsanitize=alignment', '-fsanitize-undefined-trap-on-error',
  '-I' + source_root, '-I' + source_root + '/include', '-I@CURRENT_SOURCE_DIR@/toolkit',
  '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@']

emulated_kernels = []
foreach name, source : cuda_kernel_sources + tensor_sources
  emulated_kernels += custom_target(input: source, output: name + '.o', depfile: name + '.d',
    command: compile_emulated)
endforeach

# AddressSanitizer cannot follow a switch of stacks.
emulator = static_library('emulator', 'async.c', 'block.c', 'fiber.c', 'runtime.c', include_directories: 'toolkit',
  dependencies: base, c_args: '-fno-sanitize=address', pic: true, gnu_symbol_visibility: 'hidden')

emulated = shared_module('emulated', 'backend.c', cuda_runtime_source, emulated_kernels, name_prefix: '',
  include_directories: 'toolkit', link_with: emulator, dependencies: kernel_support, gnu_symbol_visibility: 'hidden',
  link_args: '-Wl,--no-undefined')

# The CUDA engine likewise. OPJUDGE_ENGINE takes this module's path.
engine_objects = []
foreach name, source : engine_kernels
  engine_objects += custom_target(input: source, output: 'engine_' + name + '.o', depfile: 'engine_' + name + '.d',
    command: compile_emulated + engine_arguments + ['-ffp-contract=off'])
endforeach
shared_module('engine', 'engine_runtime.c', 'engine_cublas.c', engine_objects, name_prefix: '', include_directories: 'toolkit',
  link_with: emulator, dependencies: judge, gnu_symbol_visibility: 'hidden',
  link_args: ['-Wl,--no-undefined', '-Wl,-Bsymbolic'])

own_test = custom_target(input: 'own_test.cu', output: 'own_test.o', depfile: 'own_test.d', command: compile_emulated)
test('emulator', executable('own_test', own_test, link_with: emulator, dependencies: base))
