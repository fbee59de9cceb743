/*
 * One HTTPS request through libcurl, on our loop, over a socket that is already connected. libcurl
 * looks up no name, opens no connection, follows no redirect and takes nothing from the
 * environment.
 */
#pragma once

#include <curl/curl.h>

#include "base/error.h"
#include "base/loop.h"

struct fetch;

/* `done` may drop the fetch, and is never called from within one of these functions. */
typedef void fetch_handler(struct fetch *fetch, CURLcode result);

struct fetch {
    CURL *easy; /* For the owner to set the request and its callbacks on. */
    int fd;
    fetch_handler *done;
};

/* Before there are threads. `authorities` is a file, or NULL for the host's. May be repeated. */
bool fetch_configure(const char *authorities, struct error *err);

/* Takes the socket. Drop it even if it is not started. */
void fetch_init(struct fetch *fetch, int fd, fetch_handler *done);

/* For an address of the operator's: plain HTTP, and libcurl does connect, and keeps connections. */
void fetch_init_direct(struct fetch *fetch, fetch_handler *done);
void fetch_start(struct fetch *fetch);

/* Harmless to repeat, and for one that is zero. */
void fetch_drop(struct fetch *fetch);

/* For an option that every build of libcurl has, so that only a lack of memory could fail it. */
#define fetch_set(fetch, option, value)                                                            \
    fetch_require(curl_easy_setopt((fetch)->easy, option, value))
void fetch_require(CURLcode result);
