/* An execution that has ended, as the native API shows it. */
#pragma once

#include "server/session/execution.h"

struct link_terms {
    char *base_url;
    const char *session;
    int64_t expires_s;
};

/* Only reads the execution, so it may run on a worker. */
void cell_reply_render(const struct execution *execution, const struct link_terms *links,
                       struct buffer *out);
