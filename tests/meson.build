check = dependency('check', required: get_option('tests'))
if check.found()
  subdir('unit')
endif

if not get_option('tests').disabled()
  subdir('emulator')
  subdir('engine')
endif
subdir('fuzz')
