e2b_sources = files(
  'access.c',
  'connect.c',
  'connect_reader.c',
  'control.c',
  'envelope.c',
  'sandbox.c',
)
