e2b_sources = files(
  'access.c',
  'control.c',
  'sandbox.c',
)
