server_sources += files(
  'options.c',
  'secret.c',
  'services.c',
  'templates.c',
)
