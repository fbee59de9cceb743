#include "server/egress/tunnel.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/fd.h"
#include "server/egress/hello.h"
#include "server/egress/proxy_head.h"
#include "server/egress/service_call.h"
#include "server/limits/limits.h"

enum { PATIENCE_MS = 30000 };

/* Ending */

static void note(struct tunnel *tunnel, const struct error *err)
{
    if (tunnel->call != NULL && err != NULL)
        service_call_note(tunnel->call, err);
    else if (tunnel->call == NULL && tunnel->destination.port != 0)
        tunnel->egress->owner->note(tunnel->egress, &tunnel->destination, err);
}

static void uncount(struct tunnel *tunnel)
{
    if (tunnel->counted)
        share_return_connection(tunnel->share);
    tunnel->counted = false;
}

static void stop_dialling(struct tunnel *tunnel)
{
    if (tunnel->dial != NULL)
        dial_cancel(tunnel->dial);
    tunnel->dial = NULL;
}

void tunnel_free(struct tunnel *tunnel)
{
    stop_dialling(tunnel);
    service_call_free(tunnel->call);
    relay_drop(&tunnel->relay);
    timer_stop(&tunnel->deadline);
    uncount(tunnel);
    budget_set(&tunnel->charge, 0);
    tunnel->egress->count--;
    list_remove(&tunnel->node);
    free(tunnel);
}

static void on_gone(struct relay *relay)
{
    tunnel_free(CONTAINER_OF(relay, struct tunnel, relay));
}

static void cut(struct tunnel *tunnel)
{
    tunnel->phase = TUNNEL_REFUSED;
    stop_dialling(tunnel);
    uncount(tunnel);
    relay_close(&tunnel->relay);
}

static void on_deadline(struct timer *timer)
{
    cut(CONTAINER_OF(timer, struct tunnel, deadline));
}

static void refuse(struct tunnel *tunnel, const struct error *err)
{
    unsigned status = err->kind == ERROR_INVALID_REQUEST   ? 400
                      : err->kind == ERROR_ROUTE_NOT_FOUND ? 404
                      : err->kind == ERROR_QUOTA           ? 429
                      : err->kind == ERROR_UNAVAILABLE     ? 502
                      : err->kind == ERROR_SERVER_FULL     ? 503
                                                           : 403;
    OWNED_BUFFER reply = { 0 };
    answer_refusal(&reply, status, err->message);
    note(tunnel, err);
    stop_dialling(tunnel);
    uncount(tunnel);
    tunnel->phase = TUNNEL_REFUSED;
    relay_send(&tunnel->relay, buffer_slice(&reply));
    relay_shut(&tunnel->relay);
    relay_discard(&tunnel->relay);
    timer_start(&tunnel->deadline, tunnel->relay.peer_shut ? 0 : PATIENCE_MS, on_deadline);
}

static bool is_permitted(const struct tunnel *tunnel, struct error *err)
{
    return tunnel->call != NULL
               ? service_call_check_grant(tunnel->call, err)
               : tunnel->egress->owner->permits(tunnel->egress, &tunnel->destination, err);
}

void tunnel_review(struct tunnel *tunnel)
{
    struct error err;
    if (!tunnel->counted || tunnel->relay.closed || is_permitted(tunnel, &err))
        return;
    note(tunnel, &err);
    cut(tunnel);
}

/* Connecting */

static bool count(struct tunnel *tunnel, struct error *err)
{
    int64_t own = 0;
    list_for_each (other, &tunnel->egress->tunnels, struct tunnel, node)
        own += other->counted && !other->relay.closed;
    if (own >= limits.max_session_egress)
        return fail(err, ERROR_QUOTA,
                    "the session has its limit of %" PRId64
                    " connections open (max_session_egress); close some",
                    limits.max_session_egress);
    tunnel->counted =
        budget_check(tunnel->charge.account, err) && share_take_connection(tunnel->share, err);
    return tunnel->counted;
}

/* There one address serves many names, and a plain request's Host would go unread. */
static bool needs_tls(const struct tunnel *tunnel)
{
    return tunnel->destination.port == PORT_HTTP || tunnel->destination.port == PORT_HTTPS;
}

static void on_arrived(struct relay *relay);

static void on_dialled(void *owner, int fd, const struct error *err)
{
    struct tunnel *tunnel = owner;
    tunnel->dial = NULL;
    if (err != NULL) {
        refuse(tunnel, err);
        return;
    }
    if (tunnel->relay.closed) {
        fd_drop(&fd);
        return;
    }

    struct error failure;
    if (tunnel->call != NULL && !service_call_start(tunnel->call, &fd, &failure)) {
        refuse(tunnel, &failure);
        return;
    }
    note(tunnel, NULL);
    if (tunnel->phase == TUNNEL_HELLO)
        relay_send(&tunnel->relay, slice_of("HTTP/1.1 200 Connected\r\n\r\n"));
    relay_attach(&tunnel->relay, fd);
    on_arrived(&tunnel->relay);
    relay_pump(&tunnel->relay);
}

static bool begin(struct tunnel *tunnel, struct slice text, struct error *err)
{
    struct egress *egress = tunnel->egress;
    struct proxy_head head;
    if (!proxy_head_parse(&head, text, err))
        return false;
    if (head.kind == HEAD_LOCAL && (tunnel->call = service_call_new(egress, &head)) == NULL)
        return fail(err, ERROR_ROUTE_NOT_FOUND,
                    "this is the sandbox's proxy; use it as http_proxy");
    tunnel->destination = head.destination;
    if (!is_permitted(tunnel, err) ||
        (tunnel->call != NULL &&
         !service_call_admit(tunnel->call, &head, &tunnel->destination, err)) ||
        !egress->owner->spend(egress, text.length, err) || !count(tunnel, err))
        return false;

    const struct upstream *upstream = policy_upstream(&head.destination);
    tunnel->phase = head.kind == HEAD_CONNECT ? TUNNEL_HELLO : TUNNEL_BODY;
    tunnel->body = chunks_begin(head.body_bytes);
    if (head.kind == HEAD_FORWARD)
        proxy_head_forward(&head, upstream != NULL ? upstream->authorization : NULL,
                           &tunnel->relay.preface);
    tunnel->dial = dial_start(egress->dials, tunnel->share, &tunnel->destination,
                              head.kind != HEAD_FORWARD, on_dialled, tunnel);
    return true;
}

/* What the sandbox sends */

static void read_head(struct tunnel *tunnel)
{
    struct relay *relay = &tunnel->relay;
    struct slice text = { buffer_slice(&relay->waiting).data,
                          MIN(relay->waiting.length, PROXY_HEAD_MAX_BYTES) };
    size_t length = proxy_head_length(text);
    if (length == 0 && text.length < PROXY_HEAD_MAX_BYTES && !relay->peer_shut)
        return;

    struct error err;
    timer_stop(&tunnel->deadline);
    error_set(&err, ERROR_INVALID_REQUEST, "a request's head may have at most 32 KiB");
    if ((length > 0 || text.length < PROXY_HEAD_MAX_BYTES) &&
        begin(tunnel, (struct slice){ text.data, length }, &err))
        relay_consume(relay, length);
    else
        refuse(tunnel, &err);
}

static void read_hello(struct tunnel *tunnel)
{
    /* A fatal `access_denied`, which clients put into their own error. */
    static const char alert[] = { 21, 3, 3, 0, 2, 2, 49 };
    struct relay *relay = &tunnel->relay;
    enum hello_verdict verdict = hello_judge(buffer_slice(&relay->waiting), &tunnel->destination);
    if (verdict == HELLO_INCOMPLETE && !relay->peer_shut)
        return;
    if (verdict == HELLO_MATCHES || (verdict == HELLO_NOT_TLS && !needs_tls(tunnel))) {
        tunnel->phase = TUNNEL_OPAQUE;
        return;
    }

    struct error err;
    error_set(&err, ERROR_FORBIDDEN, "the tunnel to %s did not begin with TLS for that name",
              tunnel->destination.host);
    if (relay->waiting.length > 0)
        note(tunnel, &err);
    if (verdict == HELLO_DIFFERS)
        relay_send(relay, (struct slice){ alert, sizeof alert });
    relay_shut(relay);
    cut(tunnel);
}

static void read_body(struct tunnel *tunnel)
{
    struct relay *relay = &tunnel->relay;
    bool is_data;
    for (size_t length = 1; length > 0; relay->cleared += length)
        length = chunks_next(&tunnel->body,
                             slice_from(buffer_slice(&relay->waiting), relay->cleared), &is_data);
    if (tunnel->body.broken || (relay->peer_shut && !tunnel->body.ended))
        cut(tunnel);
    else if (tunnel->body.ended)
        relay_discard(relay);
}

static size_t size_of(const struct buffer *buffer)
{
    return buffer->consumed + buffer->capacity;
}

static void charge(struct tunnel *tunnel)
{
    budget_set(&tunnel->charge, size_of(&tunnel->relay.preface) + size_of(&tunnel->relay.waiting));
}

static void on_arrived(struct relay *relay)
{
    struct tunnel *tunnel = CONTAINER_OF(relay, struct tunnel, relay);
    if (tunnel->phase == TUNNEL_HEAD)
        read_head(tunnel);
    charge(tunnel);
    if (tunnel->dial != NULL)
        return;
    if (tunnel->phase == TUNNEL_HELLO)
        read_hello(tunnel);
    if (tunnel->phase == TUNNEL_BODY)
        read_body(tunnel);
    if (tunnel->phase == TUNNEL_OPAQUE)
        relay->cleared = relay->waiting.length;
    if (tunnel->phase == TUNNEL_REFUSED && relay->peer_shut)
        relay_close(relay);
    else if (tunnel->phase == TUNNEL_REFUSED)
        relay_discard(relay);
}

/* What the socket carries */

static bool passes(struct relay *relay, size_t bytes)
{
    struct tunnel *tunnel = CONTAINER_OF(relay, struct tunnel, relay);
    struct error err;
    charge(tunnel);
    if (bytes == 0 || tunnel->egress->owner->spend(tunnel->egress, bytes, &err))
        return true;
    note(tunnel, &err);
    return false;
}

static void on_heard(struct relay *relay, struct slice bytes)
{
    struct tunnel *tunnel = CONTAINER_OF(relay, struct tunnel, relay);
    bool is_forwarded = tunnel->phase == TUNNEL_BODY && tunnel->call == NULL;
    size_t before = is_forwarded ? answer_scan(&tunnel->answer, bytes) : 0;
    if (before > 0) {
        relay_send(relay, (struct slice){ bytes.data, before });
        relay_send(relay, slice_of(ANSWER_CLOSING));
    }
    relay_send(relay, slice_from(bytes, before));
    relay->opaque = !is_forwarded || tunnel->answer.is_past;
}

void tunnel_open(struct egress *egress, uint32_t stream)
{
    static const struct relay_events events = { on_gone, on_arrived, passes, on_heard };
    struct tunnel *tunnel = xcalloc(1, sizeof *tunnel);
    tunnel->egress = egress;
    tunnel->charge.account = egress->owner->account(egress);
    tunnel->share = share_of(tunnel->charge.account);
    list_append(&egress->tunnels, &tunnel->node);
    egress->count++;
    relay_init(&tunnel->relay, egress->link, stream, false, &events);
    timer_start(&tunnel->deadline, PATIENCE_MS, on_deadline);
}
