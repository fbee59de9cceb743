"""How the client wants the current cell run. sandbox/protocol.h says what each of these means."""

import enum


class Manner(enum.IntFlag):
    LISTENS = 1
    WHOLE = 2
    DESCRIBES = 4
    BASH = 8
    ECHOES = 16


ORDINARY = Manner(0)

current = ORDINARY
