unit_sources = files(
  'core.c',
  'fake_backend.c',
  'main.c',
  'outside.c',
  'test_buffer.c',
  'test_session_faults.c',
  'test_session_requests.c',
  'test_session_walk.c',
)

# outside.c stands in for these.
replaced = ['clock_now_us', 'clock_wall_ms', 'statvfs64', 'work_submit']
wrap_arguments = []
foreach name : replaced
  wrap_arguments += '-Wl,--wrap=' + name
endforeach

executable(
  'unit-tests',
  unit_sources,
  include_directories: '../..',
  link_args: wrap_arguments,
  link_with: [server, sandbox, base],
  dependencies: [dependency('check', version: '>=0.15'), seccomp, server_dependencies],
)
