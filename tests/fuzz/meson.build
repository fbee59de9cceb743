fuzz_targets = {
  'archive': [],
  'channel': [
    'artifacts_begin', 'artifacts_end', 'kill', 'process_set_expendable', 'processes_kill',
    'processes_signal',
  ],
  'chunks': [],
  'codec': [],
  'config': [],
  'connect': ['reply_error', 'request_header', 'request_read_stream'],
  'execution': [],
  'hello': [],
  'json': [],
  'jupyter': [],
  'lines': [],
  'link': [],
  'multipart': [],
  'origin': [],
  'path': [],
  'proxy_head': [],
  'range': ['request_header'],
  'relay': ['dial_cancel', 'dial_start'],
  'results': [],
  'service': [],
  'settings': [],
  'url': [],
  'utf8': [],
  'websocket': [
    'reply_add_header', 'request_end_upgrade', 'request_header', 'request_respond',
    'request_upgrade_response',
  ],
}

# Without libFuzzer they are only compiled, which keeps them in step and lets clang-tidy see them.
fuzzing = '-fsanitize=fuzzer-no-link' in get_option('c_args')
fuzzers = []
foreach name, replaced : fuzz_targets
  link_args = ['-fsanitize=fuzzer']
  foreach symbol : replaced
    link_args += '-Wl,--wrap=' + symbol
  endforeach
  fuzzers += build_target(
    'fuzz-' + name,
    name + '.c',
    target_type: fuzzing ? 'executable' : 'static_library',
    include_directories: '../..',
    link_args: link_args,
    link_with: [server, sandbox, base],
    dependencies: server_dependencies,
  )
endforeach
alias_target('fuzzers', fuzzers)
