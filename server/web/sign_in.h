/*
 * Links that sign a browser in, without a key ever being in an address. A link has a code, which
 * the page exchanges for the admin key. The code is a file in the state folder, so that another
 * process can make one. It works once and briefly, and a new one replaces it.
 */
#pragma once

#include "server/cluster/cluster.h"

enum { SIGN_IN_MINUTES = 10 };

/* For a server, after keys_start and with the same argument. Earlier codes stop working. */
void sign_in_start(const char *admin_key);

/* For the caller to free, or NULL. `url` is where the server is. */
char *sign_in_make_link(const char *url, struct error *err);

route_handler sign_in_exchange;

/* In a cluster, a code is on the node where it was made. */
extern const struct directory sign_in_directory;
bool sign_in_divert(struct request *request);
