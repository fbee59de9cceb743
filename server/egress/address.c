#include "server/egress/address.h"

#include <arpa/inet.h>

enum { MAPPED_BITS = 96, MAPPED_BYTES = MAPPED_BITS / 8, ALL_BITS = 128 };

static struct in6_addr mapped(const void *ipv4)
{
    struct in6_addr address = { .s6_addr = { [10] = 0xff, [11] = 0xff } };
    memcpy(address.s6_addr + MAPPED_BYTES, ipv4, sizeof(struct in_addr));
    return address;
}

bool address_parse(struct in6_addr *address, const char *text)
{
    struct in_addr ipv4;
    if (inet_pton(AF_INET, text, &ipv4) != 1)
        return inet_pton(AF_INET6, text, address) == 1;
    *address = mapped(&ipv4);
    return true;
}

bool address_from_socket(struct in6_addr *address, const struct sockaddr *socket_address)
{
    int family = socket_address != NULL ? socket_address->sa_family : AF_UNSPEC;
    if (family == AF_INET)
        *address = mapped(&((const struct sockaddr_in *)socket_address)->sin_addr);
    else if (family == AF_INET6)
        *address = ((const struct sockaddr_in6 *)socket_address)->sin6_addr;
    return family == AF_INET || family == AF_INET6;
}

socklen_t address_to_socket(const struct in6_addr *address, uint16_t port,
                            struct sockaddr_storage *out)
{
    if (!IN6_IS_ADDR_V4MAPPED(address)) {
        *(struct sockaddr_in6 *)out =
            (struct sockaddr_in6){ AF_INET6, htons(port), .sin6_addr = *address };
        return sizeof(struct sockaddr_in6);
    }
    struct sockaddr_in *ipv4 = (struct sockaddr_in *)out;
    *ipv4 = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = htons(port) };
    memcpy(&ipv4->sin_addr, address->s6_addr + MAPPED_BYTES, sizeof ipv4->sin_addr);
    return sizeof *ipv4;
}

bool address_range_parse(struct address_range *range, struct slice text)
{
    bool has_bits = slice_has(text, '/');
    struct slice written = slice_split(&text, '/');
    OWNED_STRING first = xstrndup(written.data, written.length);
    OWNED_STRING bits = xstrndup(text.data, text.length);
    range->bits = ALL_BITS;
    if (has_bits &&
        (bits[0] == '\0' || strlen(bits) > 3 || bits[strspn(bits, "0123456789")] != '\0'))
        return false;
    if (has_bits)
        range->bits =
            (unsigned)strtoul(bits, NULL, 10) + (slice_has(written, ':') ? 0 : MAPPED_BITS);
    return range->bits <= ALL_BITS && address_parse(&range->first, first);
}

bool address_range_has(const struct address_range *range, const struct in6_addr *address)
{
    unsigned whole = range->bits / 8;
    unsigned rest = range->bits % 8;
    return memcmp(range->first.s6_addr, address->s6_addr, whole) == 0 &&
           (rest == 0 ||
            (range->first.s6_addr[whole] ^ address->s6_addr[whole]) >> (8 - rest) == 0);
}

static bool is_among(const char *ranges, const struct in6_addr *address)
{
    struct address_range range;
    for (struct slice rest = slice_of(ranges); rest.length > 0;)
        if (address_range_parse(&range, slice_split(&rest, ' ')) &&
            address_range_has(&range, address))
            return true;
    return false;
}

bool address_is_public(const struct in6_addr *address)
{
    /* IANA's special-purpose ranges, multicast, and Azure's address for a machine's own host. */
    static const char special_ipv4[] =
        "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 "
        "192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 "
        "224.0.0.0/3 168.63.129.16";

    /* Within the global range. Teredo and 6to4 are among these, since each hides an IPv4 one. */
    static const char special_ipv6[] = "2001::/23 2001:db8::/32 2002::/16 3fff::/20";

    /* On a host that has only IPv6, this is how the IPv4 internet is reached. */
    if (IN6_IS_ADDR_V4MAPPED(address) || is_among("64:ff9b::/96", address)) {
        const struct in6_addr ipv4 = mapped(address->s6_addr + MAPPED_BYTES);
        return !is_among(special_ipv4, &ipv4);
    }
    return is_among("2000::/3", address) && !is_among(special_ipv6, address);
}
