python_version = run_command(
  get_option('python'), '-I', '-c', 'import platform; print(platform.python_version())',
  check: true,
).stdout().strip()
configure_file(
  output: 'python_version.h',
  configuration: {'PYTHON_VERSION': '"@0@"'.format(python_version)},
)

server_sources += files(
  'call.c',
  'cell.c',
  'channel.c',
  'client.c',
  'door.c',
  'message.c',
  'outbox.c',
  'outputs.c',
  'questions.c',
  'specs.c',
  'verbs.c',
)
