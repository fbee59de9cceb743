/* Headers whose names are the client's to choose. */
#pragma once

#include "server/http/request.h"

/* `rest` is what follows the prefix in the name, in the client's own case. */
typedef void header_visitor(const char *rest, const char *value, void *context);

void headers_with_prefix(const struct request *request, const char *prefix, header_visitor *visit,
                         void *context);
