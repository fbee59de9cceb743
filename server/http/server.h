/* libmicrohttpd on our loop. */
#pragma once

#include "server/http/request.h"

/* Takes the listening socket. */
bool http_start(int listen_fd, request_handler *handler, struct error *err);

/* Takes no more connections. */
void http_quiesce(void);

/* Whether no request is waiting for its handler, or for its reply to be sent. */
bool http_idle(void);

/* Closes the connection of each request that is picked, which then sees its client go. */
void http_cut_off(bool (*picks)(const struct request *request));
