/*
 * The log of the programs that the server starts. Python and its libraries print what they like, so
 * when the log is JSON they write to a pipe, and the loop makes a JSON line of each of theirs.
 */
#pragma once

#include "base/error.h"

/* After loop_init. */
bool log_relay_start(struct error *err);

/* What such a program is to have as its standard output and error. Borrowed. */
int log_relay_fd(void);

/* Passes on what is left, for when the loop will not run again. */
void log_relay_flush(void);
