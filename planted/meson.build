# These modules lie two folders deep, so they run only when they are named.
install_data('bugs.json', install_dir: data_dir / 'planted')
if 'cuda' not in not_built
  subdir('gpu')
endif
if families == all_families
  subdir('host')
endif
