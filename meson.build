project(
  'warmcell',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.0',
  default_options: ['c_std=c17', 'warning_level=2', 'b_pie=true', 'b_lundef=false',
                    'sysconfdir=/etc'], # Sessions can read all of /usr.
)

programs = get_option('prefix') / 'lib/warmcell'
config_folder = get_option('prefix') / get_option('sysconfdir') / 'warmcell'
config_file = config_folder / 'warmcell.conf'

cc = meson.get_compiler('c')
hardening = ['-fstack-protector-strong', '-fstack-clash-protection', '-fcf-protection',
             '-mbranch-protection=standard']
warnings = ['-Wshadow', '-Wconversion', '-Wno-sign-conversion', '-Wformat=2', '-Wvla',
            '-Wmissing-prototypes', '-Wstrict-prototypes', '-Wundef', '-Wno-unused-parameter',
            '-Wno-format-truncation', '-Wno-missing-field-initializers']
add_project_arguments(
  '-D_GNU_SOURCE',
  '-D_FILE_OFFSET_BITS=64',
  '-DWARMCELL_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(hardening + warnings),
  language: 'c',
)
if get_option('optimization') != '0' and get_option('b_sanitize') == 'none'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=3', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack', language: 'c')

if not cc.has_header_symbol('sys/mount.h', 'open_tree')
  error('warmcell needs glibc 2.36 or later, as in Debian 12 and Ubuntu 24.04')
endif

seccomp = dependency('libseccomp')
threads = dependency('threads')

base = static_library(
  'base',
  'base/alloc.c',
  'base/buffer.c',
  'base/clock.c',
  'base/error.c',
  'base/fd.c',
  'base/hex.c',
  'base/log.c',
  'base/log_relay.c',
  'base/loop.c',
  'base/overwrite.c',
  'base/shell.c',
  'base/table.c',
  'base/url.c',
  'base/utf8.c',
  'base/waiter.c',
  'base/work.c',
  dependencies: threads,
)

subdir('kernel-shim')

sandbox = static_library(
  'sandbox',
  'sandbox/environment.c',
  'sandbox/link.c',
  'sandbox/reaper.c',
  'sandbox/relay.c',
  'sandbox/shunt.c',
  'sandbox/wire.c',
  'sandbox/layers/confine.c',
  'sandbox/layers/identity.c',
  'sandbox/layers/landlock.c',
  'sandbox/layers/rootfs.c',
  'sandbox/layers/syscalls.c',
  'sandbox/init/artifacts.c',
  'sandbox/init/capture.c',
  'sandbox/init/cold.c',
  'sandbox/init/command.c',
  'sandbox/init/gvisor.c',
  'sandbox/init/init.c',
  'sandbox/init/input.c',
  'sandbox/init/kernel.c',
  'sandbox/init/launch.c',
  'sandbox/init/pipes.c',
  'sandbox/init/processes.c',
  'sandbox/init/proxy.c',
  'sandbox/init/run.c',
  'sandbox/init/survey.c',
  'sandbox/init/twin.c',
  'sandbox/init/warden.c',
  'sandbox/gvisor/backend.c',
  'sandbox/gvisor/bundle.c',
  'sandbox/gvisor/keeper.c',
  'sandbox/host/cgroup.c',
  'sandbox/host/cgroup_tree.c',
  'sandbox/host/deleted_files.c',
  'sandbox/host/dials.c',
  'sandbox/host/namespaces.c',
  'sandbox/host/outer.c',
  'sandbox/host/spawner.c',
  c_args: [
    '-DWARMCELL_PYTHON="@0@"'.format(python_program),
    '-DWARMCELL_PYTHON_VERSION="@0@"'.format(python_release),
  ],
  dependencies: seccomp,
)

server_dependencies = [
  dependency('libmicrohttpd', version: '>=0.9.75'),
  dependency('jansson', version: '>=2.13'),
  dependency('sqlite3', version: '>=3.37'),
  dependency('nettle'),
  dependency('libarchive', version: '>=3.4'),
  dependency('zlib'),
  dependency('libcurl', version: '>=7.87'),
  cc.find_library('wslay', has_headers: 'wslay/wslay.h'),
  cc.find_library('m'),
  threads,
]
openapi = custom_target(
  input: 'server/api/openapi.json',
  output: 'openapi.c',
  command: [get_option('python'), files('server/embed.py'), 'openapi_document', '@INPUT@', '@OUTPUT@'],
)
mcp_tools = custom_target(
  input: 'server/mcp/tools.json',
  output: 'mcp_tools.c',
  command: [get_option('python'), files('server/embed.py'), 'mcp_tools_document', '@INPUT@', '@OUTPUT@'],
)
mcp_search = custom_target(
  input: 'server/mcp/search.py',
  output: 'mcp_search.c',
  command: [get_option('python'), files('server/embed.py'), 'mcp_search_program', '@INPUT@', '@OUTPUT@'],
)
subdir('server')
server = static_library(
  'server',
  server_sources,
  openapi,
  mcp_tools,
  mcp_search,
  c_args: [
    '-DWARMCELL_PYTHON_ENV="@0@"'.format(get_option('python_env')),
    '-DWARMCELL_CONFIG="@0@"'.format(config_file),
  ],
  dependencies: server_dependencies,
)

# The server looks for the other three beside itself.
warmcell = executable(
  'warmcell',
  'server/main.c',
  link_whole: server, # So that two functions of one name are an error, and not one for the other.
  link_with: [sandbox, base],
  install: true,
  install_dir: programs,
)
executable(
  'warmcell-sandbox',
  'sandbox/anchor/anchor.c',
  'sandbox/anchor/launcher.c',
  link_with: [sandbox, base],
  install: true,
  install_dir: programs,
)

shared_module(
  'warmcell-kernel',
  shim_sources,
  name_prefix: '',
  link_with: [sandbox, base],
  dependencies: python_headers,
  gnu_symbol_visibility: 'hidden', # Or our names would take the place of any library's.
  link_args: ['-Wl,--exclude-libs,ALL', '-Wl,--as-needed'],
  install: true,
  install_dir: programs,
)
custom_target(
  'warmcell-kernel.zip',
  input: shell_sources,
  output: 'warmcell-kernel.zip',
  command: [python, files('kernel-shim/pack.py'), '@OUTPUT@', '@INPUT@'],
  install: true,
  install_dir: programs,
)

subdir('deploy')

if get_option('tests')
  subdir('tests/unit')
  subdir('tests/fuzz')
endif
