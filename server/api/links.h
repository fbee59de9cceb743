/* Signed links: one file of one session, until a time, for whoever has the URL. */
#pragma once

#include "server/http/request.h"

/* Appends a URL for one file, which needs no key. Safe on any thread. */
void links_format(struct buffer *out, const char *base_url, const char *session, const char *path,
                  int64_t expires_s);

/* When a link made now should expire, in whole seconds since the epoch. */
int64_t links_expiry_s(double lifetime_s);

/* For ACCESS_LINK. */
bool links_check(const struct request *request, struct error *err);
