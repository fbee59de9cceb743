server_sources += files(
  'audit_request.c',
  'links.c',
  'permit.c',
  'router.c',
)
