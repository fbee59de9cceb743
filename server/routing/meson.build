server_sources += files(
  'audit_request.c',
  'download.c',
  'later.c',
  'links.c',
  'parameters.c',
  'permit.c',
  'router.c',
)
