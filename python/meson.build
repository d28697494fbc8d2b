caches = run_command('find', '.', '-name', '*.py', '-printf', '%h/__pycache__\\n', check: true)
caches = caches.stdout().replace('./', '').split()

# `opjudge/installed.txt` leads from the package to the program and the library: see installation.py.
package = get_option('prefix') / get_option('datadir') / 'opjudge/python/opjudge'
compiled = [get_option('bindir') / 'opjudge', get_option('libdir') / 'libopjudge.so.' + soversion]
configure_file(output: 'installed.txt', capture: true, install_dir: data_dir / 'python/opjudge',
  command: [relative, package, '--no-symlinks', get_option('prefix') / compiled[0], get_option('prefix') / compiled[1]])
install_subdir('.', install_dir: data_dir / 'python', strip_directory: true,
  exclude_directories: caches, exclude_files: 'meson.build')

# The copy above serves whichever interpreter OPJUDGE_PYTHON names. This one is for `import opjudge`.
if get_option('wheel')
  package_caches = []
  foreach cache : caches
    package_caches += cache.startswith('opjudge/') ? [cache.substring(8)] : []
  endforeach
  install_subdir('opjudge', install_dir: site_packages, exclude_directories: package_caches)
  in_wheel = configure_file(output: 'in-wheel.txt', capture: true,
    command: [find_program('printf'), 'prefix/%s\\n', compiled])
  install_data(in_wheel, rename: 'installed.txt', install_dir: site_packages / 'opjudge')
endif
