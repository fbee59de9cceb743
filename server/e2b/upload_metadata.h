/* The X-Metadata- headers of an upload. */
#pragma once

#include "server/http/request.h"

/* Appends them as attributes.h has them. */
bool upload_read_metadata(const struct request *request, struct buffer *attributes,
                          struct error *err);
