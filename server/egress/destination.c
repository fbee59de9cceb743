#include "server/egress/destination.h"

#include <arpa/inet.h>
#include <ctype.h>

enum { LABEL_MAX_BYTES = 63 };

static bool refuse(struct error *err, const char *why)
{
    return fail(err, ERROR_INVALID_REQUEST, "%s", why);
}

static bool parse_port(struct slice text, uint16_t *port, struct error *err)
{
    unsigned value = 0;
    for (size_t i = 0; i < text.length && value <= UINT16_MAX; i++)
        value = isdigit((unsigned char)text.data[i]) ? value * 10 + (unsigned)(text.data[i] - '0')
                                                     : UINT32_MAX;
    *port = (uint16_t)value;
    return (value > 0 && value <= UINT16_MAX) ||
           refuse(err, "the port must be a number from 1 to 65535");
}

static bool parse_address(struct destination *destination, int family)
{
    struct in6_addr bytes;
    destination->is_address =
        inet_pton(family, destination->host, &bytes) == 1 &&
        inet_ntop(family, &bytes, destination->host, sizeof destination->host) != NULL;
    return destination->is_address;
}

static bool check_name(const char *name, struct error *err)
{
    if (name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.")] != '\0')
        return refuse(err, "a host's name has only letters, digits, hyphens and dots, with no "
                           "scheme or path; write other scripts in their xn-- form");
    const char *label = name;
    for (size_t length; (length = strcspn(label, ".")) > 0 && length <= LABEL_MAX_BYTES;
         label += length + 1)
        if (label[length] == '\0') /* A resolver takes 2130706433 and 0x7f.1 for addresses. */
            return !isdigit((unsigned char)label[0]) ||
                   refuse(err, "an IPv4 address is four decimal numbers");
    return refuse(err, "each part of a host's name must have 1 to 63 characters");
}

/* Takes ":port" off the end, if it is there. */
static bool take_port(struct slice *text, uint16_t *port, struct error *err)
{
    size_t at = text->length;
    while (at > 0 && text->data[at - 1] != ':' && text->data[at - 1] != ']')
        at--;
    *port = 0;
    if (at == 0 || text->data[at - 1] != ':')
        return true;
    struct slice digits = slice_from(*text, at);
    text->length = at - 1;
    return parse_port(digits, port, err);
}

bool destination_parse(struct destination *destination, struct slice text, struct error *err)
{
    *destination = (struct destination){ 0 };
    if (slice_has(text, '/'))
        return refuse(err, "give only the host, with no scheme or path");
    if (!take_port(&text, &destination->port, err))
        return false;
    bool bracketed = text.length > 2 && text.data[0] == '[' && text.data[text.length - 1] == ']';
    if (bracketed)
        text = (struct slice){ text.data + 1, text.length - 2 };
    else if (text.length > 0 && text.data[text.length - 1] == '.')
        text.length--;
    if (text.length > HOST_MAX_BYTES || slice_has(text, '\0'))
        return refuse(err, "a host's name has at most 253 characters, and no NUL");
    for (size_t i = 0; i < text.length; i++)
        destination->host[i] = (char)tolower((unsigned char)text.data[i]);

    if (bracketed)
        return parse_address(destination, AF_INET6) || refuse(err, "that is no IPv6 address");
    return parse_address(destination, AF_INET) || check_name(destination->host, err);
}

char *destination_format(const struct destination *destination, uint16_t usual)
{
    struct buffer text = { 0 };
    buffer_printf(&text, strchr(destination->host, ':') != NULL ? "[%s]" : "%s", destination->host);
    if (destination->port != usual)
        buffer_printf(&text, ":%u", destination->port);
    return buffer_take(&text);
}

static bool is_usual(uint16_t port)
{
    return port == PORT_HTTP || port == PORT_HTTPS;
}

char *destination_rule(const struct destination *destination)
{
    return destination_format(destination, is_usual(destination->port) ? destination->port : 0);
}

bool rule_parse(struct rule *rule, struct slice text, struct error *err)
{
    *rule = (struct rule){ .beneath = text.length > 0 && text.data[0] == '*' };
    if (!rule->beneath)
        return destination_parse(&rule->base, text, err);
    if (text.length > 1 && text.data[1] == '.')
        return destination_parse(&rule->base, slice_from(text, 2), err) &&
               (!rule->base.is_address || refuse(err, "`*.` goes before a name, not an address"));
    return take_port(&text, &rule->base.port, err) &&
           (text.length == 1 || refuse(err, "`*` stands alone, or before a dot"));
}

static bool covers_host(const struct rule *rule, const struct rule *inner)
{
    const char *base = rule->base.host;
    const char *host = inner->base.host;
    if (strcmp(base, host) == 0)
        return rule->beneath == inner->beneath;
    if (!rule->beneath || base[0] == '\0')
        return rule->beneath;
    size_t extra = strlen(host) > strlen(base) ? strlen(host) - strlen(base) : 0;
    return !inner->base.is_address && extra > 0 && host[extra - 1] == '.' &&
           strcmp(host + extra, base) == 0;
}

bool rule_covers(const struct rule *rule, const struct rule *inner)
{
    return covers_host(rule, inner) && (rule->base.port == inner->base.port ||
                                        (rule->base.port == 0 && is_usual(inner->base.port)));
}
