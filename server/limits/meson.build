server_sources += files(
  'budget.c',
  'limits.c',
)
