/* What a sandbox asks of a service, and what is then asked upstream. */
#pragma once

#include "server/egress/proxy_head.h"
#include "server/egress/services.h"

struct service_request {
    char *method;
    struct buffer path; /* Beneath the service's URL, in its normal form. */
    struct buffer url;
    struct buffer headers; /* One on each line, the secret's among them. */
    int64_t body_bytes;    /* -1 if it is chunked. */
    bool expects_continue;
};

/* Of the service that a HEAD_LOCAL is for. Empty if it is for none. */
struct slice service_request_name(const struct proxy_head *head);

/* Fails unless the service allows the call. Drop it either way. */
bool service_request_make(struct service_request *request, const struct service *service,
                          const struct proxy_head *head, struct error *err);
void service_request_drop(struct service_request *request);

/* For a service's `header`. */
bool service_request_check_header(const char *header, struct error *err);
