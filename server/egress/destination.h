/*
 * Where a connection is to go, and the rules that allow it. A name is parsed once, here, into a
 * form that nothing later can read in a second way.
 */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

enum { HOST_MAX_BYTES = 253, PORT_HTTP = 80, PORT_HTTPS = 443 };

struct destination {
    /* Lower case, with no final dot. An address is as inet_ntop writes it, without brackets. */
    char host[HOST_MAX_BYTES + 1];
    bool is_address;
    uint16_t port; /* 0 if none was given. */
};

/* `host`, `host:port` or `[address]:port`. */
bool destination_parse(struct destination *destination, struct slice text, struct error *err);

/* As an authority, for the caller to free. Leaves out a port that is `usual`. */
char *destination_format(const struct destination *destination, uint16_t usual);

/* The narrowest rule of the usual form that allows it, for the caller to free. */
char *destination_rule(const struct destination *destination);

/* A destination, `*.domain` for all beneath it, or `*` for any. With no port, 80 and 443. */
struct rule {
    struct destination base; /* Its host is empty for `*`. */
    bool beneath;
};

bool rule_parse(struct rule *rule, struct slice text, struct error *err);

/* Whether it allows all that `inner` does. A destination with a port is a rule for only itself. */
bool rule_covers(const struct rule *rule, const struct rule *inner);
