/* The name that a TLS client asks for, which is all of TLS that the proxy reads. */
#pragma once

#include "server/egress/destination.h"

enum hello_verdict {
    HELLO_INCOMPLETE,
    HELLO_NOT_TLS,
    HELLO_MATCHES, /* It names the destination, or none if that is an address. */
    HELLO_DIFFERS, /* Or it is malformed, or may hide another name. */
};

/* Of the first bytes that the client has sent. */
enum hello_verdict hello_judge(struct slice bytes, const struct destination *destination);
