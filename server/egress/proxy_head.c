#include "server/egress/proxy_head.h"

#include <ctype.h>
#include <strings.h>

static bool refuse(struct error *err, const char *why)
{
    return fail(err, ERROR_INVALID_REQUEST, "%s", why);
}

static bool is_token(struct slice text)
{
    for (size_t i = 0; i < text.length; i++)
        if (!isalnum((unsigned char)text.data[i]) &&
            !slice_has(slice_of("!#$%&'*+-.^_`|~"), text.data[i]))
            return false;
    return text.length > 0;
}

size_t proxy_head_length(struct slice text)
{
    const char *end = memmem(text.data, text.length, "\r\n\r\n", 4);
    return end != NULL ? (size_t)(end + 4 - text.data) : 0;
}

/* No control character but a tab, and a CR and an LF only together. */
static bool has_plain_lines(struct slice text)
{
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] == '\r' && i + 1 < text.length && text.data[i + 1] == '\n')
            i++;
        else if (iscntrl((unsigned char)text.data[i]) && text.data[i] != '\t')
            return false;
    }
    return true;
}

static struct slice take_line(struct slice *lines)
{
    struct slice line = slice_split(lines, '\n');
    line.length -= line.length > 0;
    return line;
}

bool proxy_head_next(struct slice *lines, struct slice *name, struct slice *value)
{
    if (lines->length == 0)
        return false;
    *value = take_line(lines);
    *name = slice_has(*value, ':') ? slice_split(value, ':') : slice_of("");
    *value = slice_trim(*value);
    return true;
}

static bool parse_length(struct slice text, int64_t *length)
{
    *length = 0;
    for (size_t i = 0; i < text.length; i++) {
        if (i == 18 || !isdigit((unsigned char)text.data[i]))
            return false;
        *length = *length * 10 + (text.data[i] - '0');
    }
    return text.length > 0;
}

static bool parse_headers(struct proxy_head *head, struct error *err)
{
    unsigned framings = 0;
    struct slice name;
    struct slice value;
    for (struct slice lines = head->headers; proxy_head_next(&lines, &name, &value);) {
        if (!is_token(name))
            return refuse(err, "a header is malformed");
        if (slice_is_word(name, "Content-Length") &&
            (framings++ > 0 || !parse_length(value, &head->body_bytes)))
            return refuse(err, "Content-Length must be one number, and stand alone");
        if (!slice_is_word(name, "Transfer-Encoding"))
            continue;
        if (framings++ > 0 || !slice_is_word(value, "chunked") ||
            !slice_is(head->version, "HTTP/1.1"))
            return refuse(err, "Transfer-Encoding may only be chunked, alone, in HTTP/1.1");
        head->body_bytes = -1;
    }
    return true;
}

static bool parse_target(struct proxy_head *head, struct slice target, struct error *err)
{
    static const char scheme[] = "http://";
    if (slice_is(head->method, "CONNECT"))
        return destination_parse(&head->destination, target, err) &&
               (head->destination.port != 0 || refuse(err, "CONNECT needs a port"));

    /* An upstream proxy might take the first for a tunnel, and echo its password to the second. */
    if (slice_is_word(head->method, "CONNECT") || slice_is_word(head->method, "TRACE"))
        return refuse(err, "the proxy does not pass that method on");
    head->kind = target.length > 0 && target.data[0] == '/' ? HEAD_LOCAL : HEAD_FORWARD;
    head->path = target;
    if (head->kind == HEAD_LOCAL)
        return true;
    if (target.length < strlen(scheme) || strncasecmp(target.data, scheme, strlen(scheme)) != 0)
        return refuse(err, "the proxy takes http:// URLs, and CONNECT for all else");

    struct slice authority = { target.data + strlen(scheme), 0 };
    for (head->path = slice_from(target, strlen(scheme));
         head->path.length > 0 && head->path.data[0] != '/' && head->path.data[0] != '?';
         head->path = slice_from(head->path, 1))
        authority.length++;
    if (!destination_parse(&head->destination, authority, err))
        return false;
    if (head->destination.port == 0)
        head->destination.port = PORT_HTTP;
    return true;
}

bool proxy_head_parse(struct proxy_head *head, struct slice text, struct error *err)
{
    *head = (struct proxy_head){ .kind = HEAD_CONNECT, .path = slice_of("") };
    if (text.length == 0 || proxy_head_length(text) != text.length || !has_plain_lines(text))
        return refuse(err, "this is an HTTP proxy, and that is no HTTP request");
    head->headers = (struct slice){ text.data, text.length - 2 };
    head->version = take_line(&head->headers);
    head->method = slice_split(&head->version, ' ');
    struct slice target = slice_split(&head->version, ' ');
    if (!is_token(head->method) || slice_has(target, '\t') ||
        !(slice_is(head->version, "HTTP/1.1") || slice_is(head->version, "HTTP/1.0")))
        return refuse(err, "the request's first line is malformed");
    return parse_target(head, target, err) && parse_headers(head, err);
}

bool proxy_head_is_hop(struct slice name)
{
    static const char *const names[] = {
        "Host", "Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authorization",
        "TE",   "Upgrade"
    };
    for (size_t i = 0; i < LENGTH(names); i++)
        if (slice_is_word(name, names[i]))
            return true;
    return false;
}

void proxy_head_forward(const struct proxy_head *head, const char *for_proxy, struct buffer *out)
{
    OWNED_STRING host = destination_format(&head->destination, PORT_HTTP);
    bool has_slash = head->path.length > 0 && head->path.data[0] == '/';
    buffer_add(out, head->method);
    buffer_puts(out, " ");
    if (for_proxy != NULL)
        buffer_printf(out, "http://%s", host);
    buffer_printf(out, "%s%.*s %.*s\r\nHost: %s\r\n", has_slash ? "" : "/", (int)head->path.length,
                  head->path.data, (int)head->version.length, head->version.data, host);

    struct slice name;
    struct slice value;
    for (struct slice lines = head->headers; proxy_head_next(&lines, &name, &value);)
        if (!proxy_head_is_hop(name))
            buffer_printf(out, "%.*s: %.*s\r\n", (int)name.length, name.data, (int)value.length,
                          value.data);
    buffer_printf(out, "%sConnection: close\r\n\r\n", for_proxy != NULL ? for_proxy : "");
}
