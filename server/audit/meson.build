server_sources += files(
  'audit.c',
  'batch.c',
)
