planted_objects = []
foreach name : ['backend', 'elementwise', 'reductions', 'sampler']
  planted_objects += custom_target(input: name + '.cu', output: name + '.cu.o', depfile: name + '.cu.d',
    command: compile_cu)
endforeach

modules += shared_module('planted_gpu', planted_objects, name_prefix: '', link_language: 'c',
  dependencies: nvidia['cudart'], link_args: '-Wl,--no-undefined', build_rpath: rpath, install_rpath: rpath,
  install: true, install_dir: module_dir / 'planted/gpu')
