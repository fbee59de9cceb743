/* IP addresses, and which of them lie on the public internet. Nothing here touches the network. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

#include "base/buffer.h"

/* An IPv4 address is always in its mapped form, ::ffff:a.b.c.d, so each has only one. */
bool address_parse(struct in6_addr *address, const char *text);
bool address_from_socket(struct in6_addr *address, const struct sockaddr *socket_address);
socklen_t address_to_socket(const struct in6_addr *address, uint16_t port,
                            struct sockaddr_storage *out);

struct address_range {
    struct in6_addr first;
    unsigned bits;
};

/* `10.0.0.0/8`, `fd00::/8`, or a single address. */
bool address_range_parse(struct address_range *range, struct slice text);
bool address_range_has(const struct address_range *range, const struct in6_addr *address);

bool address_is_public(const struct in6_addr *address);
