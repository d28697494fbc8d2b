cli_sources = files(
  'completion.c',
  'help.c',
  'main.c',
  'man.c',
  'options.c',
  'record.c',
  'saved.c',
  'list.c',
  'run.c',
  'scope.c',
  'validate.c',
  'worker.c',
)
