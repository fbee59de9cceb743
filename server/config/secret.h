/*
 * The operator's secrets, in memory that a fork finds empty and a core dump leaves out. Each is one
 * word of printable ASCII, and lasts as long as the process.
 */
#pragma once

#include "base/error.h"

/* Refuses a file that a template's sessions could read. */
bool secret_check_hidden(const char *path, struct error *err);

/* Blanks and a BOM around it are dropped. The file must be hidden. */
const char *secret_from_file(const char *path, struct error *err);
const char *secret_from_env(const char *name, struct error *err);

/* From /proc/self/environ too, and so from the memory that forks inherit. */
void secret_erase_env(const char *name);
