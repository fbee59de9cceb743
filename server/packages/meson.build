server_sources += files(
  'cache.c',
  'index.c',
  'site.c',
)
