server_sources += files(
  'call.c',
  'endpoint.c',
  'files.c',
  'image.c',
  'lines.c',
  'run.c',
)
