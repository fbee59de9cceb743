server_sources += files(
  'audit_request.c',
  'download.c',
  'later.c',
  'links.c',
  'permit.c',
  'router.c',
)
