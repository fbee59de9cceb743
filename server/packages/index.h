/* Where packages come from, and on what terms. The operator's, and constant once configured. */
#pragma once

#include <jansson.h>

#include "server/config/options.h"
#include "server/egress/destination.h"

bool index_configure(const struct options *options, struct error *err);
bool index_is_set(void);

/* Whether an install may be asked for in that form. */
bool index_check_install(bool has_lock_file, struct error *err);

/* Whether an installer may connect to it. */
bool index_permits(const struct destination *destination, struct error *err);

/* Whether installers may build source distributions, and so run code of strangers. */
bool index_allows_builds(void);

/* For an installer alone, since they hold the index's password. Borrowed. */
json_t *index_terms(void);

/* What clients may know. A new object. */
json_t *index_describe(void);
