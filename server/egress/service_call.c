#include "server/egress/service_call.h"

#include <errno.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "server/egress/chunks.h"
#include "server/egress/fetch.h"
#include "server/egress/service_reply.h"
#include "server/egress/service_request.h"

/* In each direction. With so much waiting, its source is not read. */
#define WAITING_BYTES (64 * KIB)

/* What waits, the two heads, and libcurl's and TLS's own buffers. */
#define CALL_BYTES (640 * KIB)

struct service_call {
    struct egress *egress;
    const struct service *service;
    struct service_request request;
    struct service_reply reply;
    struct call_note note;
    bool noted;
    struct charge charge;

    int fd; /* To the tunnel. */
    struct watch watch;
    struct buffer in;
    struct chunks body;

    struct fetch fetch; /* Dropped once the answer is complete. */
    struct curl_slist *headers;
    bool wants_body, wants_room; /* Why it is paused. */
    struct error refusal;        /* Of the answer, if its message is not empty. */
};

struct service_call *service_call_new(struct egress *egress, const struct proxy_head *head)
{
    struct slice name = service_request_name(head);
    if (name.length == 0)
        return NULL;
    struct service_call *call = xcalloc(1, sizeof *call);
    *call =
        (struct service_call){ .egress = egress, .fd = -1, .body = chunks_begin(head->body_bytes) };

    struct slice target = slice_from(head->path, strlen(SERVICE_PATH) + name.length);
    struct slice path = slice_split(&target, '?');
    struct call_note *note = &call->note;
    snprintf(note->service, sizeof note->service, "%.*s", (int)name.length, name.data);
    snprintf(note->method, sizeof note->method, "%.*s", (int)head->method.length,
             head->method.data);
    snprintf(note->path, sizeof note->path, "%.*s", (int)path.length, path.data);
    return call;
}

bool service_call_check_grant(struct service_call *call, struct error *err)
{
    const struct service *service =
        call->egress->owner->find_service(call->egress, call->note.service, err);
    if (service != NULL)
        call->service = service;
    return service != NULL;
}

bool service_call_admit(struct service_call *call, const struct proxy_head *head,
                        struct destination *destination, struct error *err)
{
    *destination = call->service->destination;
    call->charge.account = call->egress->owner->account(call->egress);
    return service_request_make(&call->request, call->service, head, err) &&
           budget_hold(&call->charge, CALL_BYTES, err);
}

void service_call_note(struct service_call *call, const struct error *err)
{
    call->note.status = call->reply.begun ? call->reply.status : 0;
    if (!call->noted)
        call->egress->owner->note_call(call->egress, &call->note, err);
    call->noted = true;
}

static void hang_up(struct service_call *call)
{
    fetch_drop(&call->fetch);
    watch_stop(&call->watch);
    fd_drop(&call->fd);
}

void service_call_free(struct service_call *call)
{
    if (call == NULL)
        return;
    service_call_note(call, &(struct error){ ERROR_UNAVAILABLE, "it was cut before its answer" });
    hang_up(call);
    curl_slist_free_all(call->headers);
    buffer_drop(&call->in);
    service_reply_drop(&call->reply);
    service_request_drop(&call->request);
    budget_set(&call->charge, 0);
    free(call);
}

/* The tunnel's side */

static void on_tunnel(struct watch *watch, uint32_t events);

static void watch_tunnel(struct service_call *call)
{
    bool is_over = call->fetch.easy == NULL;
    if (is_over)
        buffer_drop(&call->in); /* The rest of an upload is still read, so that its client hears. */
    if (is_over && call->reply.out.length == 0)
        shutdown(call->fd, SHUT_WR);
    watch_start(&call->watch, call->fd,
                EPOLLRDHUP | (call->in.length < WAITING_BYTES ? EPOLLIN : 0) |
                    (call->reply.out.length > 0 ? EPOLLOUT : 0),
                on_tunnel);
}

static bool read_tunnel(struct service_call *call)
{
    ssize_t count = read(call->fd, buffer_reserve(&call->in, WAITING_BYTES), WAITING_BYTES);
    buffer_commit(&call->in, (size_t)MAX(count, 0));
    return count > 0 || (count < 0 && errno == EAGAIN);
}

static bool write_tunnel(struct service_call *call)
{
    struct buffer *out = &call->reply.out;
    ssize_t count = send(call->fd, out->data, out->length, MSG_NOSIGNAL);
    buffer_consume(out, (size_t)MAX(count, 0));
    return count >= 0 || errno == EAGAIN;
}

static void on_done(struct fetch *fetch, CURLcode result);

/* Whichever direction still cannot go on pauses again. */
static void resume(struct service_call *call)
{
    if (call->fetch.easy == NULL || !((call->wants_body && call->in.length > 0) ||
                                      (call->wants_room && call->reply.out.length < WAITING_BYTES)))
        return;
    call->wants_body = call->wants_room = false;
    CURLcode result = curl_easy_pause(call->fetch.easy, CURLPAUSE_CONT);
    if (result != CURLE_OK)
        on_done(&call->fetch, result);
}

/* A client that has shut its end counts as gone, or a silent stream would hold its place for ever.
 */
static void on_tunnel(struct watch *watch, uint32_t events)
{
    struct service_call *call = CONTAINER_OF(watch, struct service_call, watch);
    if ((events & ~(EPOLLIN | EPOLLOUT)) != 0 || (events & EPOLLIN && !read_tunnel(call)) ||
        (events & EPOLLOUT && !write_tunnel(call))) {
        hang_up(call);
        return;
    }
    resume(call);
    watch_tunnel(call);
}

/* Upstream's side */

static size_t give_body(char *room, size_t size, size_t count, void *owner)
{
    struct service_call *call = owner;
    size_t given = 0;
    for (size_t length = 1; length > 0; buffer_consume(&call->in, length)) {
        struct slice bytes = { call->in.data, MIN(call->in.length, size * count - given) };
        bool is_data;
        length = chunks_next(&call->body, bytes, &is_data);
        if (is_data && length > 0) {
            memcpy(room + given, bytes.data, length);
            given += length;
        }
    }
    watch_tunnel(call);
    if (call->body.broken)
        return CURL_READFUNC_ABORT;
    call->wants_body = given == 0 && !call->body.ended;
    return call->wants_body ? CURL_READFUNC_PAUSE : given;
}

static size_t take_line(const char *line, size_t size, size_t count, void *owner)
{
    struct service_call *call = owner;
    if (!service_reply_line(&call->reply, (struct slice){ line, size * count }, &call->refusal))
        return CURL_WRITEFUNC_ERROR;
    if (call->reply.begun)
        service_call_note(call, NULL);
    watch_tunnel(call);
    return size * count;
}

static size_t take_data(const char *bytes, size_t size, size_t count, void *owner)
{
    struct service_call *call = owner;
    call->wants_room = call->reply.out.length >= WAITING_BYTES;
    if (call->wants_room)
        return CURL_WRITEFUNC_PAUSE;
    service_reply_data(&call->reply, (struct slice){ bytes, size * count });
    watch_tunnel(call);
    return size * count;
}

/* Not libcurl's detailed message, which may quote upstream. */
static const char *explain(const struct service_call *call, CURLcode result)
{
    if (call->refusal.message[0] != '\0')
        return call->refusal.message;
    if (result == CURLE_PEER_FAILED_VERIFICATION)
        return "its certificate is not one that the operator trusts for its name (ca_file)";
    return curl_easy_strerror(result != CURLE_OK ? result : CURLE_WEIRD_SERVER_REPLY);
}

static void on_done(struct fetch *fetch, CURLcode result)
{
    struct service_call *call = CONTAINER_OF(fetch, struct service_call, fetch);
    fetch_drop(fetch);
    if (result == CURLE_OK && call->reply.begun) {
        service_reply_end(&call->reply);
    } else {
        struct error err;
        error_set(&err, ERROR_UNAVAILABLE, "the call to the service %s failed: %s",
                  call->service->name, explain(call, result));
        service_reply_fail(&call->reply, &err);
        service_call_note(call, &err);
    }
    watch_tunnel(call);
}

static void add_header(struct service_call *call, struct slice line)
{
    OWNED_STRING text = xstrndup(line.data, line.length);
    call->headers = curl_slist_append(call->headers, text);
    fetch_require(call->headers != NULL ? CURLE_OK : CURLE_OUT_OF_MEMORY);
}

static void describe_request(struct service_call *call)
{
    const struct service_request *request = &call->request;
    struct fetch *fetch = &call->fetch;
    for (struct slice lines = buffer_slice(&request->headers); lines.length > 0;)
        add_header(call, slice_split(&lines, '\n'));
    add_header(call, slice_of("Expect:"));

    fetch_set(fetch, CURLOPT_URL, request->url.data);
    fetch_set(fetch, CURLOPT_HTTPHEADER, call->headers);
    fetch_set(fetch, CURLOPT_CUSTOMREQUEST, request->method);
    if (call->reply.to_head)
        fetch_set(fetch, CURLOPT_NOBODY, 1L);
    if (request->body_bytes != 0 ||
        slice_has_word(slice_of("POST PUT PATCH"), ' ', slice_of(request->method))) {
        fetch_set(fetch, CURLOPT_UPLOAD, 1L);
        fetch_set(fetch, CURLOPT_INFILESIZE_LARGE, (curl_off_t)request->body_bytes);
    }
    fetch_set(fetch, CURLOPT_READFUNCTION, give_body);
    fetch_set(fetch, CURLOPT_READDATA, call);
    fetch_set(fetch, CURLOPT_HEADERFUNCTION, take_line);
    fetch_set(fetch, CURLOPT_HEADERDATA, call);
    fetch_set(fetch, CURLOPT_WRITEFUNCTION, take_data);
    fetch_set(fetch, CURLOPT_WRITEDATA, call);
}

bool service_call_start(struct service_call *call, int *fd, struct error *err)
{
    fetch_init(&call->fetch, fd_take(fd), on_done);
    if (!socket_pair(SOCK_STREAM | SOCK_NONBLOCK, &call->fd, fd))
        return fail(err, ERROR_UNAVAILABLE, "the server is out of sockets; try again later");
    service_reply_init(&call->reply, call->request.url.data,
                       strcmp(call->request.method, "HEAD") == 0, call->service->secret);
    if (call->request.expects_continue)
        buffer_puts(&call->reply.out, "HTTP/1.1 100 Continue\r\n\r\n");
    describe_request(call);
    fetch_start(&call->fetch);
    watch_tunnel(call);
    return true;
}
