/* A request's headers, beyond request_header. */
#pragma once

#include "server/http/request.h"

/* Whether the header has `word` anywhere in it, in any case. */
bool request_header_has(const struct request *request, const char *name, const char *word);

/* Whether that is the Content-Type, whatever its parameters. */
bool request_has_type(const struct request *request, const char *type);

/* `rest` is what follows the prefix in the name, in the client's own case. */
typedef void header_visitor(const char *rest, const char *value, void *context);

/* For those whose names are the client's to choose. */
void headers_with_prefix(const struct request *request, const char *prefix, header_visitor *visit,
                         void *context);

/* For server.c. Refuses a request whose extent could be read in two ways. Sets `content_length`. */
bool headers_check_framing(struct request *request, struct error *err);
