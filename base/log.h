/*
 * One line on standard error for each event, as text or as a JSON object. Whatever in it could
 * break the line or steer a terminal is escaped. Safe on any thread.
 */
#pragma once

#include <stdbool.h>

#include "base/alloc.h"

/* Before there are threads. */
void log_use_json(void);
bool log_is_json(void);

PRINTF_LIKE(1, 2) void log_line(const char *format, ...);

/* Logs and exits with status 1, running no exit handlers: safe in a forked child. */
PRINTF_LIKE(1, 2) _Noreturn void die(const char *format, ...);

/* A member of a JSON line: a string, or else a number or the like. With neither it is left out. */
struct log_field {
    const char *name, *text, *literal;
};

/* `fields` ends with one that has no name. A line of text has only the message. */
PRINTF_LIKE(2, 3) void log_with(const struct log_field *fields, const char *format, ...);
