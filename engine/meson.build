# The CUDA engine: a module that the program loads where there is a GPU. The emulator compiles its kernels too.
engine_kernels = {}
foreach name : [
  'evaluate',
  'integers',
  'factors',
  'judge',
  'sums',
  'spread',
  'product_sums',
  'redraw',
  'sweeps',
  'tensors',
]
  engine_kernels += {name: files(name + '.cu')}
endforeach
rows = []
foreach family : families
  if fs.exists(family + '.cu')
    engine_kernels += {family: files(family + '.cu')}
    rows += 'X(' + family + ')'
  endif
endforeach
configure_file(output: 'engine_families.h', configuration: {'OJ_ENGINE_FAMILIES(X)': ' '.join(rows)})
if 'attention' in families
  foreach name : ['attention_backward', 'attention_pulls', 'attention_strip']
    engine_kernels += {name: files(name + '.cu')}
  endforeach
endif
engine_arguments = ['-DOJ_IN_ENGINE', '-Iengine']
if meson.is_subproject()
  engine_arguments += '-I' + meson.current_build_dir()
endif

if 'cuda' in not_built
  subdir_done()
endif

# Without fused multiply-adds, as on the host. A file uses only some of the rules that it includes (177).
objects = []
foreach name, source : engine_kernels
  objects += custom_target(input: source, output: name + '.cu.o', depfile: name + '.cu.d',
    command: compile_cu + portable_code + engine_arguments + ['--extended-lambda', '--fmad=false',
      '--diag-suppress=177'])
endforeach
modules += shared_module('engine', 'runtime.c', 'borrowed.c', 'cublas.c', objects, name_prefix: '', gnu_symbol_visibility: 'hidden',
  c_args: 'cublas' in nvidia ? '-DOJ_HAS_CUBLAS' : [],
  dependencies: [judge, dl, nvidia['cudart']], link_args: ['-Wl,--no-undefined', '-Wl,-Bsymbolic'],
  build_rpath: rpath, install_rpath: rpath, install: true, install_dir: module_dir / 'engine')
