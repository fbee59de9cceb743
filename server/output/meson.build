server_sources += files(
  'display.c',
  'excerpt.c',
  'transcript.c',
  'transcript_render.c',
)
