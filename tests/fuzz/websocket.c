/*
 * What a peer sends on a WebSocket before it hangs up. The owner echoes each message. It pauses at
 * one that starts with "p", and closes at one that starts with "c".
 */
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/utf8.h"
#include "server/http/reply.h"
#include "server/http/websocket.h"
#include "tests/fuzz/fuzz.h"

enum { MOST_MESSAGE_BYTES = 300, EARLY_BYTES = 8, MOST_TURNS = 100000 };

static struct owner {
    struct websocket *socket; /* NULL once it is no longer ours. */
    struct buffer echo;
    bool paused, released;
    upgrade_handler *upgraded;
} owner;

/* The linker puts these in the transport's place. */
__typeof__(reply_add_header) __wrap_reply_add_header;
__typeof__(request_end_upgrade) __wrap_request_end_upgrade;
__typeof__(request_header) __wrap_request_header;
__typeof__(request_respond) __wrap_request_respond;
__typeof__(request_upgrade_response) __wrap_request_upgrade_response;

void __wrap_reply_add_header(struct request *request, const char *name, const char *value)
{
}

void __wrap_request_end_upgrade(struct request *request)
{
    require(!owner.released && owner.socket == NULL);
    owner.released = true;
}

const char *__wrap_request_header(const struct request *request, const char *name)
{
    return "";
}

void __wrap_request_respond(struct request *request, unsigned status, struct MHD_Response *response)
{
}

struct MHD_Response *__wrap_request_upgrade_response(struct request *request,
                                                     upgrade_handler *upgraded)
{
    owner.upgraded = upgraded;
    return NULL;
}

static void on_received(void *context, struct buffer *message, bool binary)
{
    struct slice text = buffer_slice(message);
    require(owner.socket != NULL && !owner.paused);
    require(text.length <= MOST_MESSAGE_BYTES && (binary || utf8_valid(text)));
    buffer_add(&owner.echo, text);
    owner.paused = text.data[0] == 'p';
    websocket_pause(owner.socket, owner.paused);
    if (text.data[0] == 'c') {
        websocket_close(owner.socket, CLOSE_POLICY, text.data);
        owner.socket = NULL;
    }
}

static struct slice on_next(void *context)
{
    require(owner.socket != NULL);
    return buffer_slice(&owner.echo);
}

static void on_sent(void *context)
{
    buffer_drop(&owner.echo);
}

static void on_closed(void *context)
{
    require(owner.socket != NULL && !owner.paused);
    owner.socket = NULL;
}

static void fuzz(struct slice input)
{
    static const struct websocket_handlers handlers = { on_received, on_next, on_sent, NULL,
                                                        on_closed };
    int ends[2];
    struct request request = { 0 };
    struct slice early = { input.data, MIN(input.length, EARLY_BYTES) };
    limits.max_json_bytes = MOST_MESSAGE_BYTES;
    limits.heartbeat_s = limits.max_timeout_s;
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    require(write(ends[1], input.data + early.length, input.length - early.length) >= 0);
    shutdown(ends[1], SHUT_WR);

    owner = (struct owner){ 0 };
    owner.socket = websocket_accept(&request, &handlers, &owner);
    owner.upgraded(&request, ends[0], early);
    for (int turns = 0; !owner.released; turns++) {
        char unwanted[4096];
        require(turns < MOST_TURNS && read(ends[1], unwanted, sizeof unwanted) >= -1);
        turn_without_sleeping();
        if (owner.paused && turns % 3 == 0) {
            owner.paused = false;
            websocket_pause(owner.socket, false);
        }
    }
    request.finished(&request);
    budget_set(&request.charge, 0);
    buffer_drop(&owner.echo);
    close(ends[0]);
    close(ends[1]);
}
