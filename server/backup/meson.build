server_sources += files(
  'backup.c',
  'format.c',
  'reader.c',
  'restore.c',
  'writer.c',
)
