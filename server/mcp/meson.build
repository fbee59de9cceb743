server_sources += files(
  'call.c',
  'call_session.c',
  'connection.c',
  'door.c',
  'endpoint.c',
  'files.c',
  'image.c',
  'lines.c',
  'outcome.c',
  'rpc.c',
  'run.c',
  'tools.c',
)
