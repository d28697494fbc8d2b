# The supervisor's side.
harness_sources += files(
  'catalog.c',
  'interrupt.c',
  'lending.c',
  'local.c',
  'memory.c',
  'fork_server.c',
  'pool.c',
  'process.c',
  'turn.c',
)

# libbacktrace ships inside GCC's own folders, which another compiler does not search.
backtrace_args = []
if not cc.has_header('backtrace.h')
  gcc_headers = run_command(find_program('gcc'), '-print-file-name=include', check: true)
  backtrace_args = ['-idirafter', gcc_headers.stdout().strip()]
endif
backtrace = declare_dependency(compile_args: backtrace_args, dependencies: cc.find_library('backtrace'))

# The worker's side.
worker_library = static_library('oj_worker',
  'children.c',
  'call.c',
  'crash.c',
  'fences.c',
  'float_mode.c',
  'module.c',
  'protocol.c',
  'serve.c',
  'server.c',
  'start.c',
  'steps.c',
  'timing.c',
  'wire.c',
  dependencies: [ops, dl, backtrace], pic: true, gnu_symbol_visibility: 'hidden')
worker = declare_dependency(link_with: worker_library, dependencies: [ops, dl, backtrace])
