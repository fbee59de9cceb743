/* The config file: lines of `name = value` as people write them, then templates and services. */
#pragma once

#include "server/config/options.h"

/* Once only. `path` is NULL if --config had no value. */
bool config_file_read(struct options *options, const char *path, struct error *err);

/* `text` is cut up, and must last. */
bool config_file_parse(struct options *options, char *text, struct error *err);
