e2b_sources = files(
  'access.c',
  'connect.c',
  'connect_reader.c',
  'contexts.c',
  'control.c',
  'envelope.c',
  'interpreter.c',
  'interpreter_lines.c',
  'interpreter_stream.c',
  'sandbox.c',
)
