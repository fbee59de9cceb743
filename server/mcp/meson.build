server_sources += files(
  'call.c',
  'door.c',
  'endpoint.c',
  'files.c',
  'image.c',
  'lines.c',
  'run.c',
)
