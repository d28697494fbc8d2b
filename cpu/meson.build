cpu_rows = []
cpu_templates = files('sweep.c')
foreach family : families
  if fs.exists(family + '.c')
    cpu_templates += files(family + '.c')
    cpu_rows += 'X(' + family + ', __VA_ARGS__)'
  endif
endforeach

openmp = dependency('openmp')
libmvec = cc.find_library('mvec', required: false)
is_x86 = host_machine.cpu_family() == 'x86_64'
has_x86_sets = is_x86 and get_option('simd')
has_libmvec = is_x86 and libmvec.found() and cc.has_function('_ZGVeN16v_erff', dependencies: [libmvec, libm])

configure_file(output: 'config.h', configuration: {
  'OJ_CPU_FAMILIES(X, ...)': ' '.join(cpu_rows),
  'OJ_HAS_X86_SETS': has_x86_sets.to_int(),
  'OJ_HAS_LIBMVEC': has_libmvec.to_int(),
})

cpu_dependencies = [kernel_support, openmp, blas]
if has_libmvec
  cpu_dependencies += libmvec
endif

instruction_sets = {'portable': []}
if has_x86_sets
  avx2_flags = ['-mavx2', '-mfma', '-mf16c']
  instruction_sets += {
    'avx2': avx2_flags + ['-DOJ_AVX2'],
    'avx512': avx2_flags + ['-mavx512f', '-mavx512dq', '-mavx512bw', '-mavx512vl', '-DOJ_AVX512'],
  }
endif

cpu_instances = []
foreach isa, flags : instruction_sets
  foreach bits : ['32', '64']
    cpu_instances += static_library('f' + bits + '_' + isa,
      cpu_templates, bits == '32' ? ['staging.c'] : [],
      c_args: flags + only_line_tables + ['-DOJ_ISA=' + isa, '-DOJ_REAL_BITS=' + bits, '-Wno-psabi'],
      dependencies: cpu_dependencies, pic: true, gnu_symbol_visibility: 'hidden')
  endforeach
endforeach

modules += shared_module('cpu', 'backend.c', 'codes.c', 'elementwise.c', 'threads.c',
  name_prefix: '', link_with: cpu_instances, dependencies: cpu_dependencies, gnu_symbol_visibility: 'hidden',
  link_args: '-Wl,--no-undefined', install: true, install_dir: module_dir / 'cpu')
