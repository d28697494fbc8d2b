cli_sources = files(
  'completion.c',
  'help.c',
  'main.c',
  'man.c',
  'options.c',
  'record.c',
  'saved.c',
  'validate.c',
)
