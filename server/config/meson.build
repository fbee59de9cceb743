server_sources += files(
  'installation.c',
  'options.c',
  'secret.c',
  'services.c',
  'templates.c',
)
