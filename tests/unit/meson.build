unit_sources = files(
  'belief.c',
  'core.c',
  'excerpt_model.c',
  'fake_backend.c',
  'fake_kernel.c',
  'main.c',
  'observer.c',
  'outside.c',
  'test_buffer.c',
  'test_codec.c',
  'test_display.c',
  'test_egress.c',
  'test_egress_parsers.c',
  'test_egress_rules.c',
  'test_envelope.c',
  'test_events.c',
  'test_excerpt.c',
  'test_json_fields.c',
  'test_json_text.c',
  'test_link.c',
  'test_loop.c',
  'test_multipart.c',
  'test_options.c',
  'test_origin.c',
  'test_overwrite.c',
  'test_path.c',
  'test_session_crowds.c',
  'test_session_faults.c',
  'test_session_outages.c',
  'test_session_recovery.c',
  'test_session_requests.c',
  'test_session_saves.c',
  'test_session_scribe.c',
  'test_session_walk.c',
  'test_settings.c',
  'test_store.c',
  'test_survey.c',
  'test_syscalls.c',
  'test_table.c',
  'test_transcript.c',
  'test_tree.c',
  'test_url.c',
  'test_utf8.c',
  'test_verdict.c',
  'test_wire.c',
)

# outside.c stands in for these.
replaced = [
  'clock_now_us', 'clock_thread_us', 'clock_wall_ms', 'fsync', 'log_line', 'statvfs64',
  'work_submit',
]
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
