server_sources += files(
  'assets.c',
  'door.c',
  'pages.c',
  'sign_in.c',
)
