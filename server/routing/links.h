/* Signed links: one file of one session, until a time, for whoever has the URL. */
#pragma once

#include "server/http/request.h"

/* Who makes a link. One from a narrow key ends with that key, and counts towards its rate. */
struct link_maker {
    char *base_url;
    char key_id[KEY_ID_DIGITS + 1]; /* Empty for a full key. */
    struct permit permit;
};

struct link_maker links_maker(const struct request *request);
void links_drop_maker(struct link_maker *maker);

/*
 * Appends a URL for one file, which needs no key. Returns when it expires, which is no later than
 * the maker's key. Safe on any thread.
 */
int64_t links_put(struct buffer *out, const struct link_maker *maker, const char *session,
                  const char *path, double lifetime_s);

/* The same, for the usual lifetime. False if the maker may not download. */
bool links_format(struct buffer *out, const struct link_maker *maker, const char *session,
                  const char *path);

/* When a link made now should expire, in whole seconds since the epoch. */
int64_t links_expiry_s(double lifetime_s);

/* For ACCESS_LINK. */
bool links_admit(struct request *request, struct error *err);
