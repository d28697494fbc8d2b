# Any compiler builds the targets, so that they stay in step with the code. Only tests/fuzz/run links them.
has_libfuzzer = '-fsanitize=fuzzer-no-link' in get_option('c_args')
foreach name, link_args : {'case_reader': ['-Wl,--wrap=oj_npy_open'], 'npy_reader': []}
  target = static_library('fuzz_' + name, name + '.c', dependencies: harness)
  if has_libfuzzer
    executable(name, '../unit/same_case.c', link_whole: target, link_args: ['-fsanitize=fuzzer', link_args],
      dependencies: harness)
  endif
endforeach
