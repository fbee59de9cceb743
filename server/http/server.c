#include "server/http/server.h"

#include <microhttpd.h>
#include <netdb.h>
#include <poll.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "server/http/access_log.h"
#include "server/http/headers.h"
#include "server/http/reply.h"
#include "server/limits/budget.h"
#include "server/limits/limits.h"

/* Many clients read no reply until they have sent their whole body. */
#define DISCARD_BYTES ((int64_t)(64 * MIB))

/* Besides the headers: for the body's pieces, and the reply's headers. */
#define CONNECTION_BYTES (48 * KIB)

enum { EOF_CHECK_MS = 250 };

struct connection {
    struct list node;
    int fd;
    struct timer header_deadline; /* libmicrohttpd's own timeout starts again with every byte. */
    struct timer eof_check;
    bool reused;
    struct request *request;
};

static struct {
    struct MHD_Daemon *daemon;
    request_handler *handler;
    struct watch events;
    struct timer timer;
    bool run_again;
    size_t answering;
    struct list connections;
} http = { .connections = { &http.connections, &http.connections } };

/* Driving libmicrohttpd */

static void on_timer(struct timer *timer)
{
    http.run_again = false;
    MHD_run(http.daemon);

    MHD_UNSIGNED_LONG_LONG wait_ms = 0;
    if (http.run_again || MHD_get_timeout(http.daemon, &wait_ms) == MHD_YES)
        timer_start(&http.timer, (int64_t)MIN(wait_ms, 60000), on_timer);
    else
        timer_stop(&http.timer);
}

static void on_events(struct watch *watch, uint32_t events)
{
    on_timer(&http.timer);
}

/* Version 0.9.75 does not wake the loop for a resume, or to accept again after being full. */
static void run_soon(void)
{
    http.run_again = true;
    timer_start(&http.timer, 0, on_timer);
}

static struct connection *connection_of(struct MHD_Connection *handle)
{
    return MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

/* Suspending */

static void on_hangup(struct watch *watch, uint32_t events)
{
    struct request *request = CONTAINER_OF(watch, struct request, hangup);
    watch_stop(watch);
    request->hung_up = true;
    if (request->phase == REQUEST_REPLYING)
        request_continue(request);
    else if (request->client_gone != NULL)
        request->client_gone(request);
}

static enum MHD_Result suspend(struct request *request)
{
    request->suspended = true;
    MHD_suspend_connection(request->connection);

    /* libmicrohttpd does not notice when a suspended connection closes. */
    if (request->phase >= REQUEST_HANDLING)
        watch_start(&request->hangup, connection_of(request->connection)->fd, EPOLLRDHUP,
                    on_hangup);
    return MHD_YES;
}

void request_continue(struct request *request)
{
    if (!request->suspended)
        return;
    request->suspended = false;
    watch_stop(&request->hangup);
    MHD_resume_connection(request->connection);
    run_soon();
}

void request_abandon(struct request *request)
{
    request->abandoned = true;
    request_continue(request);
}

void request_respond(struct request *request, unsigned status, struct MHD_Response *response)
{
    if (request->status != 0 || response == NULL)
        die("a request got two replies, or none could be made");
    request->status = status;
    request->response = response;
    MHD_add_response_header(response, TRACE_HEADER, request->trace_id);
    request->sink = NULL;
    request_continue(request);
}

static ssize_t on_pull(void *context, uint64_t position, char *out, size_t most)
{
    struct request *request = context;
    if (request->suspended)
        return 0;
    ssize_t count = request->hung_up ? STREAM_ABORT : request->source(request, out, most);
    if (count == STREAM_WAIT)
        suspend(request);

    /* After its own way to abort, libmicrohttpd keeps the socket until the timeout. This way its
     * last chunk cannot be sent, which the client notices, and which closes the socket at once. */
    if (count == STREAM_ABORT)
        shutdown(connection_of(request->connection)->fd, SHUT_WR);
    return count < 0 ? MHD_CONTENT_READER_END_OF_STREAM : count;
}

struct MHD_Response *request_stream_response(struct request *request, body_source *source)
{
    request->source = source;
    return MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, 32 * KIB, on_pull, request, NULL);
}

void request_relay(struct request *request, unsigned status, int64_t length, body_source *source)
{
    /* With no length, libmicrohttpd 0.9.75 would send a last chunk even after a HEAD's headers. */
    bool is_head = strcmp(request->method, "HEAD") == 0;
    uint64_t size = length >= 0 ? (uint64_t)length : is_head ? 0 : MHD_SIZE_UNKNOWN;
    request->source = source;
    request_respond(request, status,
                    MHD_create_response_from_callback(size, 64 * KIB, on_pull, request, NULL));
}

/* Changing the protocol */

static void on_upgraded(void *context, struct MHD_Connection *handle, void *slot, const char *early,
                        size_t length, MHD_socket fd, struct MHD_UpgradeResponseHandle *upgrade)
{
    struct request *request = context;
    request->upgrade = upgrade;
    request->upgraded(request, fd, (struct slice){ early, length });
}

struct MHD_Response *request_upgrade_response(struct request *request, upgrade_handler *upgraded)
{
    request->upgraded = upgraded;
    return MHD_create_response_for_upgrade(on_upgraded, request);
}

void request_end_upgrade(struct request *request)
{
    MHD_upgrade_action(request->upgrade, MHD_UPGRADE_ACTION_CLOSE);
    run_soon();
}

/* A request's phases */

char *request_address(const struct request *request)
{
    char host[NI_MAXHOST];
    const struct sockaddr *peer =
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)
            ->client_addr;
    socklen_t length =
        peer->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
    bool known = getnameinfo(peer, length, host, sizeof host, NULL, 0, NI_NUMERICHOST) == 0;
    return known ? xstrdup(host) : NULL;
}

void request_read_stream(struct request *request, const struct body_sink *sink)
{
    request->sink = sink;
}

/* Before the body has been read, this also closes the connection. */
static enum MHD_Result send_reply(struct request *request)
{
    http.answering += request->phase != REQUEST_HANDLING;
    request->phase = REQUEST_REPLYING;
    return MHD_queue_response(request->connection, request->status, request->response);
}

/*
 * libmicrohttpd waits for an edge after a short read, so it misses an end-of-file that came along
 * with the last data. Shutting down the side that is closed anyway makes another edge.
 */
static void on_eof_check(struct timer *timer)
{
    struct pollfd peer = { CONTAINER_OF(timer, struct connection, eof_check)->fd, POLLRDHUP, 0 };
    if (poll(&peer, 1, 0) > 0)
        shutdown(peer.fd, SHUT_RD);
    timer_start(timer, EOF_CHECK_MS, on_eof_check);
}

static enum MHD_Result on_headers(struct request *request)
{
    struct error err;
    struct slice rest = slice_of(request->target);
    request->path = slice_split(&rest, '?');
    request->started_us = clock_now_us();
    access_log_begin(request);
    if (!headers_check_framing(request, &err)) {
        reply_error(request, &err);
        return send_reply(request);
    }

    if (query_parse(&request->query, rest, &err))
        http.handler(request);
    else
        reply_error(request, &err);

    /* Refuse now if the client is waiting to be told, or has too much to say. */
    if (request->response != NULL && request->content_length != 0 &&
        (request_header(request, "Expect") != NULL || request->content_length > DISCARD_BYTES))
        return send_reply(request);
    request->discard_bytes = MAX(request->content_length, DISCARD_BYTES);
    request->phase = REQUEST_BODY;
    timer_start(&connection_of(request->connection)->eof_check, EOF_CHECK_MS, on_eof_check);
    return MHD_YES;
}

static enum MHD_Result on_body(struct request *request, const char *data, size_t *length)
{
    if (request->sink == NULL) {
        /* A reply cannot be sent in the middle of a body. */
        request->discard_bytes -= (int64_t)*length;
        if (request->discard_bytes < 0)
            return MHD_NO;
    } else if (!request->sink->data(request, (struct slice){ data, *length }) &&
               request->sink != NULL) {
        return suspend(request);
    }
    *length = 0;
    return MHD_YES;
}

static enum MHD_Result on_access(void *context, struct MHD_Connection *handle, const char *url,
                                 const char *method, const char *version, const char *data,
                                 size_t *length, void **slot)
{
    struct request *request = *slot;
    if (request->phase == REQUEST_HEADERS) {
        timer_stop(&connection_of(handle)->header_deadline);
        request->method = method;
        return on_headers(request);
    }
    if (request->phase == REQUEST_REPLYING || request->abandoned)
        return MHD_NO;
    if (request->phase == REQUEST_BODY && *length > 0)
        return request->suspended ? MHD_YES : on_body(request, data, length);

    if (request->phase == REQUEST_BODY) {
        const struct body_sink *sink = request->sink;
        request->sink = NULL;
        request->phase = REQUEST_HANDLING;
        timer_stop(&connection_of(handle)->eof_check);
        http.answering++;
        if (sink != NULL)
            sink->end(request);
    }
    return request->response != NULL ? send_reply(request)
           : request->suspended      ? MHD_YES
                                     : suspend(request);
}

/* Connections */

static void end_request(struct connection *connection, bool completed)
{
    struct request *request = connection->request;
    if (request == NULL)
        return;
    connection->request = NULL;
    timer_stop(&connection->eof_check);
    http.answering -= request->phase >= REQUEST_HANDLING;
    if (request->sink != NULL && request->sink->broken_off != NULL)
        request->sink->broken_off(request);
    if (request->finished != NULL)
        request->finished(request);
    if (request->method != NULL)
        access_log_end(request, completed);

    if (request->response != NULL)
        MHD_destroy_response(request->response);
    budget_set(&request->charge, 0);
    buffer_drop(&request->body);
    json_decref(request->json);
    query_drop(&request->query);
    free(request->target);
    free(request->tenant);
    free(request->id);
    free(request->name);
    free(request->file_path);
    free(request);
}

static void on_header_deadline(struct timer *timer)
{
    shutdown(CONTAINER_OF(timer, struct connection, header_deadline)->fd, SHUT_RDWR);
}

static void expect_headers(struct connection *connection, double extra_s)
{
    timer_start(&connection->header_deadline, seconds_to_ms(limits.header_timeout_s + extra_s),
                on_header_deadline);
}

static void *on_request_line(void *context, const char *target, struct MHD_Connection *handle)
{
    struct connection *connection = connection_of(handle);
    if (connection->reused)
        expect_headers(connection, 0);
    end_request(connection, false);
    connection->request = xcalloc(1, sizeof *connection->request);
    connection->request->connection = handle;
    connection->request->target = xstrdup(target != NULL ? target : "");
    return connection->request;
}

static void on_completed(void *context, struct MHD_Connection *handle, void **slot,
                         enum MHD_RequestTerminationCode code)
{
    struct connection *connection = connection_of(handle);
    end_request(connection, code == MHD_REQUEST_TERMINATED_COMPLETED_OK);
    connection->reused = true;
    expect_headers(connection,
                   limits.body_timeout_s); /* It may rest first, as keep-alive allows. */
}

static void on_connection(void *context, struct MHD_Connection *handle, void **slot,
                          enum MHD_ConnectionNotificationCode code)
{
    struct connection *connection = *slot;
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        connection = *slot = xcalloc(1, sizeof *connection);
        connection->fd =
            MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        list_append(&http.connections, &connection->node);
        expect_headers(connection, 0);
        return;
    }
    end_request(connection, false);
    timer_stop(&connection->header_deadline);
    list_remove(&connection->node);
    free(connection);
    run_soon();
}

static size_t leave_escaped(void *context, struct MHD_Connection *handle, char *text)
{
    return strlen(text);
}

bool http_start(int listen_fd, request_handler *handler, struct error *err)
{
    http.handler = handler;
    // clang-format off
    http.daemon = MHD_start_daemon(MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | MHD_ALLOW_UPGRADE,
        0, NULL, NULL, on_access, NULL,
        MHD_OPTION_LISTEN_SOCKET, listen_fd,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)limits.max_connections,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)limits.max_header_bytes + CONNECTION_BYTES,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)(limits.body_timeout_s + 0.999),
        MHD_OPTION_UNESCAPE_CALLBACK, leave_escaped, NULL,
        MHD_OPTION_URI_LOG_CALLBACK, on_request_line, NULL,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, NULL,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, NULL,
        MHD_OPTION_END);
    // clang-format on
    if (http.daemon == NULL)
        return fail_errno(err, "cannot start libmicrohttpd");
    watch_start(&http.events, MHD_get_daemon_info(http.daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
                EPOLLIN, on_events);
    run_soon();
    return true;
}

void http_quiesce(void)
{
    int listen_fd = http.daemon != NULL ? MHD_quiesce_daemon(http.daemon) : -1;
    if (listen_fd >= 0)
        close(listen_fd);
}

void http_cut_off(bool (*picks)(const struct request *request))
{
    list_for_each (connection, &http.connections, struct connection, node)
        if (connection->request != NULL && picks(connection->request))
            shutdown(connection->fd, SHUT_RDWR);
}

bool http_idle(void)
{
    return http.answering == 0;
}
