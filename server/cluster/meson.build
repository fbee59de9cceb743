server_sources += files(
  'cluster.c',
  'divert.c',
  'divert_unread.c',
  'forward.c',
  'gather.c',
  'names.c',
  'news.c',
  'nodes.c',
  'peer.c',
  'round.c',
  'share.c',
)
