server_sources += files(
  'audit_request.c',
  'permit.c',
  'router.c',
)
