# The sources of the `cuda` backend. The emulator compiles them too, so they need no toolkit.
cuda_runtime_source = files('runtime.c', 'tensor/choice.c')
cuda_kernel_sources = {'codes': files('codes.cu'), 'copy': files('copy.cu'), 'elementwise': files('elementwise.cu'),
  'sum': files('sum.cu')}
rows = []
foreach family : families
  foreach name : [family, family + '_backward']
    if fs.exists(name + '.cu')
      cuda_kernel_sources += {name: files(name + '.cu')}
    endif
  endforeach
  rows += family in cuda_kernel_sources ? ['X(' + family + ')'] : []
endforeach

# The families that are made of matrix products run the same steps on `cuda` and on `cublas`.
step_sources = {}
if 'matmul' in families or 'conv' in families or 'attention' in families
  step_sources += {'steps': files('steps.cu')}
  cuda_kernel_sources += {'gemm': files('gemm.cu')}
endif
if 'attention' in families
  step_sources += {'attention_steps': files('attention_steps.cu')}
endif
cuda_kernel_sources += step_sources
configure_file(output: 'cuda_families.h', configuration: {'OJ_CUDA_FAMILIES(X)': ' '.join(rows)})

# The kernels for Hopper's tensor cores.
tensor_sources = step_sources == {} ? {} : {'tensor_operand': files('tensor/operand.cu')}
foreach name : ['matmul', 'conv', 'attention', 'attention_backward']
  if name.split('_')[0] in families
    tensor_sources += {'tensor_' + name: files('tensor' / name + '.cu')}
  endif
endforeach

ccache = find_program('ccache', required: false)
nvcc = find_program('nvcc', dirs: '/usr/local/cuda/bin', required: get_option('cuda'))
if not nvcc.found()
  not_built += ['cuda', 'cudnn', 'cublas']
  subdir_done()
endif

# nvcc knows its toolkit's place even when it is called through a link or a script.
toolkit = fs.parent(fs.parent(nvcc.full_path()))
foreach line : run_command(nvcc, '--dryrun', '-E', '-x', 'cu', '/dev/null', check: false).stderr().split('\n')
  if line.startswith('#$ TOP=')
    toolkit = line.substring(7).replace('/bin/..', '')
  endif
endforeach
toolkit_libdirs = []
foreach dir : [toolkit / 'lib64', toolkit / 'lib']
  toolkit_libdirs += fs.exists(dir / 'libcudart.so') ? [dir] : []
endforeach
toolkit_headers = declare_dependency(
  compile_args: fs.exists(toolkit / 'include/cuda_runtime.h') ? ['-isystem', toolkit / 'include'] : [])

# Each is looked for in the toolkit, then among the system's libraries.
nvidia = {}
foreach name, header : {'cudart': 'cuda_runtime_api.h', 'cudnn': 'cudnn.h', 'cublas': 'cublas_v2.h'}
  found = cc.find_library(name, dirs: toolkit_libdirs, required: false)
  if not found.found()
    found = cc.find_library(name, required: name == 'cudart' and get_option('cuda').enabled())
  endif
  if found.found() and cc.has_header(header, dependencies: toolkit_headers)
    beside = name == 'cublas' ? [cc.find_library('cublasLt', dirs: toolkit_libdirs)] : []
    nvidia += {name: declare_dependency(dependencies: [found, beside, toolkit_headers])}
  endif
endforeach
if 'cudnn' in nvidia
  cudnn_major = cc.get_define('CUDNN_MAJOR', prefix: '#include <cudnn.h>', dependencies: toolkit_headers)
  if not cudnn_major.version_compare('>=9')
    warning('the backend cudnn is left out: it needs cuDNN 9, and this is cuDNN ' + cudnn_major)
    not_built += 'cudnn'
  endif
endif
if 'cudart' not in nvidia
  not_built += ['cuda', 'cudnn', 'cublas']
  subdir_done()
endif

architectures = get_option('gpu_arch')
nvidia_smi = find_program('nvidia-smi', required: false)
if architectures == [] and nvidia_smi.found()
  known = run_command(nvcc, '--list-gpu-code', check: false).stdout().split()
  query = run_command(nvidia_smi, '--query-gpu=compute_cap', '--format=csv,noheader', check: false)
  foreach arch : query.stdout().replace('.', '').split()
    if 'sm_' + arch in known and arch.to_int() >= 75 and arch not in architectures
      architectures += arch
    endif
  endforeach
endif

# One pass over the device code gives PTX that any GPU from Turing on can load, and machine code.
codes = ['compute_75']
foreach arch : architectures == [] ? ['90'] : architectures
  codes += 'sm_' + arch
endforeach
compile_cu = (ccache.found() ? [ccache] : []) + [nvcc, '-std=c++17', '-O2',
  '-Xcompiler', '-fPIC,-fvisibility=hidden,-fno-exceptions,-fno-threadsafe-statics,-Wall',
  get_option('werror') ? ['-Werror', 'all-warnings'] : [],
  get_option('quick_cuda') ? ['--Ofast-compile=max', '-Xptxas', '--suppress-stack-size-warning'] : [],
  '-I' + source_root, '-I' + source_root + '/include', '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@']

portable_code = ['-gencode', 'arch=compute_75,code=[' + ','.join(codes) + ']']
# That PTX rounds to bf16 in five instructions, which these kernels cannot hide behind memory. So each GPU gets a
# pass of its own.
rounds_much = ['unary', 'binary', 'sum', 'cast', 'softmax', 'norm', 'norm_backward', 'interpolate', 'pad',
  'pool_backward']
own_code = ['-gencode', 'arch=compute_75,code=compute_75']
foreach code : codes
  own_code += code.startswith('sm_') ? ['-gencode', 'arch=compute_@0@,code=sm_@0@'.format(code.substring(3))] : []
endforeach
hopper_code = ['-gencode', 'arch=compute_90a,code=sm_90a']
has_hopper = 'sm_90' in codes and run_command(nvcc, '--help', check: false).stdout().contains('sm_90a')

# By module: its C sources, its .cu sources by name, and the library that it needs.
cuda_modules = {
  'device': [files('device/device.c', 'device/memory.c', 'device/transfer.c'),
    {'device': files('device/kernels.cu')}, nvidia['cudart']],
  'cuda': [files('backend.c') + cuda_runtime_source, cuda_kernel_sources + (has_hopper ? tensor_sources : {}),
    nvidia['cudart']],
}
foreach library : ['cudnn', 'cublas']
  if library in not_built
    continue
  elif library not in nvidia
    not_built += library
    continue
  endif
  sources = files('library.c', 'runtime.c', 'view.c', library / 'backend.c')
  kernels = {'copy': cuda_kernel_sources['copy']}
  if library == 'cublas'
    sources += files('cublas/add_product.c', 'cublas/gemm.c')
    kernels += step_sources + {'steps': files('steps.cu')}
  elif library == 'cudnn'
    sources += files('cudnn/graph/defined.c', 'cudnn/graph/descriptors.c', 'cudnn/graph/engines.c',
      'cudnn/graph/graph.c')
    sources += 'conv' in families ? files('cudnn/graph/conv.c') : []
    kernels += {'steps': files('steps.cu')}
  endif
  rows = []
  foreach family : families
    if fs.exists(library / family + '.c')
      sources += files(library / family + '.c')
      rows += 'X(' + family + ')'
    endif
    if fs.exists(library / family + '.cu')
      kernels += {library + '_' + family: files(library / family + '.cu')}
    endif
  endforeach
  configure_file(output: library + '_families.h',
    configuration: {'OJ_' + library.to_upper() + '_FAMILIES(X)': ' '.join(rows)})
  cuda_modules += {library: [sources, kernels, nvidia[library]]}
endforeach

objects = {}
rpath = ':'.join(toolkit_libdirs)
foreach name, parts : cuda_modules
  sources = parts[0]
  foreach kernel, source : parts[1]
    if kernel not in objects
      code = kernel in rounds_much and not get_option('quick_cuda') ? own_code : portable_code
      objects += {kernel: custom_target(input: source, output: kernel + '.cu.o', depfile: kernel + '.cu.d',
        command: compile_cu + (kernel in tensor_sources ? hopper_code : code))}
    endif
    sources += objects[kernel]
  endforeach
  modules += shared_module(name, sources, name_prefix: '', gnu_symbol_visibility: 'hidden',
    dependencies: [kernel_support, dl, nvidia['cudart'], parts[2]], link_args: '-Wl,--no-undefined',
    build_rpath: rpath, install_rpath: rpath, install: true, install_dir: module_dir / 'cuda')
endforeach
