install_symlink('warmcell', install_dir: get_option('bindir'), pointing_to: programs / 'warmcell')
install_data(
  'apparmor/warmcell',
  'nginx/warmcell.conf',
  'prometheus/alerts.yml',
  install_dir: get_option('datadir') / 'warmcell',
  preserve_path: true,
)
install_data('../LICENSE', install_dir: get_option('datadir') / 'doc/warmcell', rename: 'copyright')
install_subdir('../docs', install_dir: get_option('datadir') / 'doc/warmcell', strip_directory: true)

configure_file(
  input: 'systemd/warmcell.service.in',
  output: 'warmcell.service',
  configuration: {'PROGRAM': programs / 'warmcell', 'CONFIG_FOLDER': config_folder},
  install_dir: 'lib/systemd/system',
)

# These need the program's --help, which a cross build may have no way to run.
if meson.can_run_host_binaries() and get_option('b_sanitize') == 'none'
  from_help = [python, files('manual/from_help.py'), warmcell, config_file, '@INPUT@', '@OUTPUT@']
  custom_target(
    input: 'manual/warmcell.1.in',
    output: 'warmcell.1',
    command: from_help,
    install: true,
    install_dir: get_option('mandir') / 'man1',
  )
  example = custom_target(
    input: 'manual/warmcell.conf.in',
    output: 'warmcell.conf',
    command: from_help,
    install: true,
    install_dir: get_option('datadir') / 'warmcell',
  )
  meson.add_install_script('install-config', example, config_file)
endif

meson.add_install_script(
  'install-folders',
  programs,
  meson.project_source_root() / 'build/env',
  meson.project_source_root() / 'build/release/warmcell-web',
)
