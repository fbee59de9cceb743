server_sources += files(
  'budget.c',
  'disk_floor.c',
  'limits.c',
)
