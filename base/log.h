/* One line on standard error for each event. Control characters in it are escaped. */
#pragma once

#include "base/alloc.h"

PRINTF_LIKE(1, 2) void log_line(const char *format, ...);

/* Logs and exits with status 1, running no exit handlers: safe in a forked child. */
PRINTF_LIKE(1, 2) _Noreturn void die(const char *format, ...);
