/* Conditional and partial downloads, as RFC 9110 has them. */
#pragma once

#include <sys/stat.h>

#include "server/http/request.h"

struct range {
    unsigned status;       /* 200, 206, 304 or 416. */
    int64_t first, length; /* The whole file, unless 206. */
    char etag[24];         /* With its quotes. */
};

/* A Range header that is malformed, or asks for several, gets the whole file. */
struct range range_choose(const struct request *request, const struct stat *file);
