harness_sources = []
subdir('case')
subdir('plan')
subdir('manual')
subdir('worker')
subdir('check')
subdir('search')
subdir('selftest')

harness = declare_dependency(
  link_with: static_library('oj_harness', harness_sources, dependencies: [judge, reports, worker]),
  dependencies: [judge, reports, worker])

subdir('library')
subdir('cli')
