python = find_program(get_option('python'))
config = {}
foreach name : ['BINDIR', 'INCLUDEPY', 'LDVERSION', 'VERSION']
  query = 'import sysconfig; print(sysconfig.get_config_var("@0@"))'.format(name)
  config += {name: run_command(python, '-I', '-c', query, check: true).stdout().strip()}
endforeach

# By its version, since `python3` may come to mean another.
python_program = config['BINDIR'] / 'python' + config['LDVERSION']
if not python_program.startswith('/usr/')
  error('sessions cannot see @0@: choose a Python that is under /usr'.format(python_program))
endif
python_release = config['VERSION']
python_headers = declare_dependency(compile_args: ['-isystem', config['INCLUDEPY']])
if not cc.has_header('Python.h', dependencies: python_headers)
  error('the headers of @0@ are missing: install python3-dev'.format(python_program))
endif

shim_sources = files(
  'channel.c',
  'descriptors.c',
  'heap.c',
  'hot_pages.c',
  'interpreter.c',
  'kernel.c',
  'mappings.c',
  'module.c',
  'start.c',
  'template.c',
  'twin.c',
)

shell_sources = files(
  'warmcell_kernel/__init__.py',
  'warmcell_kernel/__main__.py',
  'warmcell_kernel/assistance/__init__.py',
  'warmcell_kernel/assistance/completion.py',
  'warmcell_kernel/assistance/modules.py',
  'warmcell_kernel/assistance/questions.py',
  'warmcell_kernel/bash.py',
  'warmcell_kernel/commands.py',
  'warmcell_kernel/compiler.py',
  'warmcell_kernel/descriptions.py',
  'warmcell_kernel/display.py',
  'warmcell_kernel/encoding.py',
  'warmcell_kernel/entry/__init__.py',
  'warmcell_kernel/entry/cell.py',
  'warmcell_kernel/entry/children.py',
  'warmcell_kernel/entry/chores.py',
  'warmcell_kernel/entry/custom.py',
  'warmcell_kernel/entry/fork.py',
  'warmcell_kernel/entry/heap.py',
  'warmcell_kernel/entry/template.py',
  'warmcell_kernel/environment.py',
  'warmcell_kernel/errors.py',
  'warmcell_kernel/eventloop.py',
  'warmcell_kernel/figures.py',
  'warmcell_kernel/fonts.py',
  'warmcell_kernel/imports.py',
  'warmcell_kernel/inspection/__init__.py',
  'warmcell_kernel/inspection/expressions.py',
  'warmcell_kernel/inspection/pages.py',
  'warmcell_kernel/inspection/previews.py',
  'warmcell_kernel/inspection/probe.py',
  'warmcell_kernel/inspection/stand_in.py',
  'warmcell_kernel/inspection/summaries.py',
  'warmcell_kernel/inspection/tables.py',
  'warmcell_kernel/inspection/values.py',
  'warmcell_kernel/inspection/variables.py',
  'warmcell_kernel/interrupts.py',
  'warmcell_kernel/kinds.py',
  'warmcell_kernel/manner.py',
  'warmcell_kernel/packages/__init__.py',
  'warmcell_kernel/packages/distributions.py',
  'warmcell_kernel/packages/installer.py',
  'warmcell_kernel/packages/requirements.py',
  'warmcell_kernel/packages/site.py',
  'warmcell_kernel/patches.py',
  'warmcell_kernel/pip_advice.py',
  'warmcell_kernel/plotly_output.py',
  'warmcell_kernel/preload.py',
  'warmcell_kernel/progress.py',
  'warmcell_kernel/prompts.py',
  'warmcell_kernel/rebuild.py',
  'warmcell_kernel/rollback/__init__.py',
  'warmcell_kernel/rollback/twin.py',
  'warmcell_kernel/rollback/twin_census.py',
  'warmcell_kernel/rollback/twin_duckdb.py',
  'warmcell_kernel/rollback/twin_files.py',
  'warmcell_kernel/rollback/twin_holders.py',
  'warmcell_kernel/rollback/twin_losses.py',
  'warmcell_kernel/rollback/twin_repairs.py',
  'warmcell_kernel/rollback/twin_sqlite.py',
  'warmcell_kernel/rollback/twin_threads.py',
  'warmcell_kernel/saves/__init__.py',
  'warmcell_kernel/saves/arrays.py',
  'warmcell_kernel/saves/culprits.py',
  'warmcell_kernel/saves/definitions.py',
  'warmcell_kernel/saves/frames.py',
  'warmcell_kernel/saves/inherited.py',
  'warmcell_kernel/saves/pickling.py',
  'warmcell_kernel/saves/restoring.py',
  'warmcell_kernel/saves/salvage.py',
  'warmcell_kernel/saves/savefile.py',
  'warmcell_kernel/saves/saving.py',
  'warmcell_kernel/saves/settings.py',
  'warmcell_kernel/saves/watchdog.py',
  'warmcell_kernel/shell.py',
  'warmcell_kernel/sources.py',
  'warmcell_kernel/streams.py',
  'warmcell_kernel/symbols.py',
  'warmcell_kernel/threadpools.py',
  'warmcell_kernel/tombstone.py',
  'warmcell_kernel/workers.py',
)
