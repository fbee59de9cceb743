server_sources += files(
  'installation.c',
  'options.c',
  'runsc.c',
  'secret.c',
  'services.c',
  'templates.c',
)
