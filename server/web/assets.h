/* The notebook's files, from the folder that web/build.js makes. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Beside the program. */
#define ASSETS_FOLDER "warmcell-web"

/*
 * Maps them all for good, so that a page that is open still finds its lazy parts after a rebuild.
 * Call before giving up root. It is no failure if the folder is missing.
 */
bool assets_load(struct error *err);

/* By its path in the folder. `data` is NULL if there is none. */
struct slice assets_find(const char *path);
