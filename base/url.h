/* Escapes and queries in URLs. Ours, because libmicrohttpd's decoding cuts a path at %00. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* For the caller to free. NULL for a bad escape or a NUL. */
char *url_decode(struct slice text, bool plus_is_space, struct error *err);

/* Leaves only unreserved characters and those in `spared`. */
void url_encode(struct buffer *out, struct slice text, const char *spared);

struct query {
    struct parameter {
        char *name, *value;
    } * parameters;
    size_t count;
};

/* Refuses a name that is given twice. Drop it either way. */
bool query_parse(struct query *query, struct slice text, struct error *err);
void query_drop(struct query *query);

/* Borrowed, or NULL. */
const char *query_get(const struct query *query, const char *name);

/* The name in a Host header or an authority, without its port. False if it is not well formed. */
bool url_host_name(struct slice authority, struct slice *name);
