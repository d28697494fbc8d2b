# Any compiler builds the targets, so that they stay in step with the code. Only tests/fuzz/run links them.
has_libfuzzer = '-fsanitize=fuzzer-no-link' in get_option('c_args')
if has_libfuzzer
  readers = static_library('readers', case_sources, plan_sources, '../unit/same_case.c', dependencies: reports)
endif
foreach name, link_args : {'case_reader': ['-Wl,--wrap=oj_tensor_file_read'], 'tensor_reader': []}
  target = static_library('fuzz_' + name, name + '.c', dependencies: json)
  if has_libfuzzer
    executable(name, link_whole: target, link_with: readers, link_args: ['-fsanitize=fuzzer', link_args])
  endif
endforeach
