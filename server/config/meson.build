server_sources += files(
  'config_file.c',
  'installation.c',
  'option_table.c',
  'options.c',
  'runsc.c',
  'secret.c',
  'services.c',
  'templates.c',
)
