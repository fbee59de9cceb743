server_sources += files(
  'base64.c',
  'fields.c',
  'text.c',
)
