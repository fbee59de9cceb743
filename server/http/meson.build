server_sources += files(
  'access_log.c',
  'feed.c',
  'gunzip.c',
  'headers.c',
  'json_body.c',
  'listen.c',
  'multipart.c',
  'origin.c',
  'range.c',
  'reply.c',
  'server.c',
  'websocket.c',
)
