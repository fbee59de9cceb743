/* The settings by name, as a flag or a line of the config file has it `written`: with - or _. */
#pragma once

#include <stdio.h>

#include "base/buffer.h"
#include "server/config/options.h"

/* A new string, with underscores. */
char *option_name(const char *written);

/* Limits too. `value` must last, and is NULL if it was missing. */
bool option_set(struct options *options, const char *written, const char *value, struct error *err);

bool option_takes_a_list(const char *written);

/* A second value would replace the first, where its author may have meant to add to it. */
bool option_check_first(struct buffer *seen, const char *written, struct error *err);

/* For --help. */
void option_table_describe(FILE *out);
