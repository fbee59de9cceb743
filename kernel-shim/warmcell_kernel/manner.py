"""How the client wants the current cell run. sandbox/protocol.h says what each of these means."""

LISTENS = 1
WHOLE = 2
DESCRIBES = 4
BASH = 8
ECHOES = 16

current = 0
