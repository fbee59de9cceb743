server_sources += files(
  'fields.c',
  'text.c',
)
