#include "server/egress/service_reply.h"

#include <ctype.h>
#include <curl/curl.h>

#include "server/egress/answer.h"
#include "server/egress/proxy_head.h"

#define HEAD_MAX_BYTES (64 * KIB)

/* A cookie may be as good as the secret that earned it. */
#define WITHHELD "set-cookie set-cookie2 transfer-encoding trailer accept-ranges alt-svc"

void service_reply_init(struct service_reply *reply, const char *url, bool to_head,
                        const char *secret)
{
    *reply = (struct service_reply){ .url = url, .to_head = to_head };
    scrub_init(&reply->scrub, secret);
}

void service_reply_drop(struct service_reply *reply)
{
    scrub_drop(&reply->scrub);
    buffer_drop(&reply->head);
    buffer_drop(&reply->out);
}

static bool has_body(const struct service_reply *reply)
{
    return !reply->to_head && reply->status != 204 && reply->status != 304;
}

static bool refuse(struct error *err, const char *what)
{
    return fail(err, ERROR_UNAVAILABLE, "its answer %s", what);
}

static char *lower_case(struct slice text)
{
    char *copy = xstrndup(text.data, text.length);
    for (char *at = copy; *at != '\0'; at++)
        *at = (char)tolower((unsigned char)*at);
    return copy;
}

/* In full, so that a client that follows it comes back as for any other URL, with no secret. */
static void add_location(struct service_reply *reply, struct slice value)
{
    OWNED_BUFFER written = { 0 };
    scrub_pass(&reply->scrub, value, &written); /* Before libcurl can spell it another way. */
    scrub_end(&reply->scrub, &written);
    char *full = NULL;
    CURLU *url = curl_url();
    if (url != NULL && curl_url_set(url, CURLUPART_URL, reply->url, 0) == CURLUE_OK &&
        curl_url_set(url, CURLUPART_URL, buffer_slice(&written).data, 0) == CURLUE_OK &&
        curl_url_get(url, CURLUPART_URL, &full, 0) == CURLUE_OK)
        buffer_printf(&reply->head, "Location: %s\r\n", full);
    curl_free(full);
    curl_url_cleanup(url);
}

static bool add_header(struct service_reply *reply, struct slice line, struct error *err)
{
    if (!slice_has(line, ':') || isspace((unsigned char)line.data[0]))
        return refuse(err, "has a malformed header");
    struct slice value = line;
    OWNED_STRING name = lower_case(slice_trim(slice_split(&value, ':')));
    OWNED_STRING coding = lower_case(slice_trim(value));
    if ((strcmp(name, "content-encoding") == 0 || strcmp(name, "transfer-encoding") == 0) &&
        coding[0] != '\0' && strcmp(coding, name[0] == 'c' ? "identity" : "chunked") != 0)
        return refuse(err, "is compressed, though it was asked not to be, and so is withheld");

    if (strcmp(name, "location") == 0)
        add_location(reply, slice_trim(value));
    else if (!proxy_head_is_hop(slice_of(name)) &&
             !slice_has_word(slice_of(WITHHELD), ' ', slice_of(name)) &&
             (strcmp(name, "content-length") != 0 || reply->to_head))
        buffer_printf(&reply->head, "%.*s\r\n", (int)line.length, line.data);
    return reply->head.length <= HEAD_MAX_BYTES || refuse(err, "has over 64 KiB of headers");
}

static bool add_status(struct service_reply *reply, struct slice line, struct error *err)
{
    slice_split(&line, ' ');
    OWNED_STRING status = xstrndup(line.data, line.length);
    reply->status = (unsigned)strtoul(status, NULL, 10);
    buffer_printf(&reply->head, "HTTP/1.1 %s\r\n", status);
    return (reply->status >= 100 && reply->status != 101) || refuse(err, "is not in HTTP/1.1");
}

static void end_head(struct service_reply *reply)
{
    reply->begun = reply->status >= 200;
    buffer_printf(&reply->head, "%sConnection: close\r\n\r\n",
                  has_body(reply) ? "Transfer-Encoding: chunked\r\n" : "");
    if (reply->begun)
        scrub_pass(&reply->scrub, buffer_slice(&reply->head), &reply->out);
    buffer_drop(&reply->head);
}

bool service_reply_line(struct service_reply *reply, struct slice line, struct error *err)
{
    while (line.length > 0 && slice_has(slice_of("\r\n"), line.data[line.length - 1]))
        line.length--;
    if (reply->begun)
        return true;
    if (slice_has(line, '\r') || slice_has(line, '\n') || slice_has(line, '\0'))
        return refuse(err, "has a malformed header");
    if (reply->head.length == 0)
        return add_status(reply, line, err);
    if (line.length > 0)
        return add_header(reply, line, err);
    end_head(reply);
    return true;
}

static void add_chunk(struct service_reply *reply, const struct buffer *bytes)
{
    if (bytes->length == 0 || !reply->begun || !has_body(reply))
        return;
    buffer_printf(&reply->out, "%zx\r\n", bytes->length);
    buffer_add(&reply->out, buffer_slice(bytes));
    buffer_puts(&reply->out, "\r\n");
}

void service_reply_data(struct service_reply *reply, struct slice bytes)
{
    OWNED_BUFFER clean = { 0 };
    scrub_pass(&reply->scrub, bytes, &clean);
    add_chunk(reply, &clean);
}

void service_reply_end(struct service_reply *reply)
{
    OWNED_BUFFER clean = { 0 };
    scrub_end(&reply->scrub, &clean);
    add_chunk(reply, &clean);
    if (reply->begun && has_body(reply))
        buffer_puts(&reply->out, "0\r\n\r\n");
}

void service_reply_fail(struct service_reply *reply, const struct error *err)
{
    if (!reply->begun)
        answer_refusal(&reply->out, 502, err->message);
}
