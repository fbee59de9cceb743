#include <sys/param.h>

#include "server/egress/service_path.h"
#include "server/egress/service_reply.h"
#include "server/egress/service_request.h"
#include "tests/fuzz/fuzz.h"

#define SECRET "k3y/s3cr3t"
#define BASE "https://api.test/v1/open"

static const struct service service = {
    .name = "a",
    .url = "https://api.test/v1",
    .header = "X-Key: {secret}",
    .allow = { "GET POST /open/**" },
    .allow_count = 1,
    .destination = { .host = "api.test", .port = 443 },
    .secret = SECRET,
};

static void check_allowed(const struct service_request *request)
{
    struct error err;
    const char *path = request->path.data;
    OWNED_BUFFER again = { 0 };
    require(service_path_normalise(&again, slice_of(path), &err) && strcmp(again.data, path) == 0);
    static const char *const banned[] = { "//", "/../", "/./", "\\", ";", "%2E", "%2F", "%25" };
    for (size_t i = 0; i < LENGTH(banned); i++)
        require(strstr(path, banned[i]) == NULL);
    require(strncmp(request->url.data, BASE, strlen(BASE)) == 0 &&
            strchr("/?", request->url.data[strlen(BASE)]) != NULL &&
            strpbrk(request->url.data, " #\r\n") == NULL);

    OWNED_STRING lines = xasprintf("\n%s", request->headers.data);
    require(strchr(lines, '\r') == NULL);
    require(strcmp(strcasestr(lines, "\nX-Key:"), "\nX-Key: " SECRET "\n") == 0);
}

static void check_request(struct slice input)
{
    struct error err;
    struct proxy_head head;
    if (!proxy_head_parse(&head, input, &err) || head.kind != HEAD_LOCAL ||
        !slice_is(service_request_name(&head), service.name))
        return;
    struct service_request request;
    if (service_request_make(&request, &service, &head, &err))
        check_allowed(&request);
    else
        require(strpbrk(err.message, "\r\n") == NULL);
    service_request_drop(&request);
}

static void check_reply(struct slice input)
{
    struct error err;
    struct service_reply reply;
    service_reply_init(&reply, BASE, false, SECRET);
    while (input.length > 0 && !reply.begun &&
           service_reply_line(&reply, slice_split(&input, '\n'), &err))
        continue;
    if (reply.begun) {
        service_reply_data(&reply, input);
        service_reply_end(&reply);
        require(memmem(reply.out.data, reply.out.length, SECRET, strlen(SECRET)) == NULL);
    }
    service_reply_drop(&reply);
}

static void scrub_in_pieces(struct slice input, size_t size, struct buffer *out)
{
    struct scrub scrub;
    scrub_init(&scrub, SECRET);
    for (size_t at = 0; at < input.length; at += size)
        scrub_pass(&scrub, (struct slice){ input.data + at, MIN(size, input.length - at) }, out);
    scrub_end(&scrub, out);
    scrub_drop(&scrub);
}

static void check_scrub(struct slice input)
{
    OWNED_BUFFER whole = { 0 };
    OWNED_BUFFER pieces = { 0 };
    scrub_in_pieces(input, input.length, &whole);
    scrub_in_pieces(input, 1 + input.length % 13, &pieces);
    require(whole.length == input.length &&
            slice_equal(buffer_slice(&whole), buffer_slice(&pieces)));
}

static void fuzz(struct slice input)
{
    check_request(input);
    check_reply(input);
    check_scrub(input);
}
