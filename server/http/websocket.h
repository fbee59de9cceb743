/*
 * A WebSocket, on wslay. Messages go out no faster than the peer reads, and are never copied whole.
 * One that comes in may have max_json_bytes. A peer that reads nothing for body_timeout_s is cut
 * off.
 */
#pragma once

#include "server/http/request.h"

struct websocket;

enum close_code {
    CLOSE_NORMAL = 1000,
    CLOSE_GOING_AWAY = 1001,
    CLOSE_BAD_DATA = 1007,
    CLOSE_POLICY = 1008,
    CLOSE_TOO_LARGE = 1009,
    CLOSE_TRY_LATER = 1013,
};

/* None is called from within a function of this file's interface, and each may call any of them. */
struct websocket_handlers {
    /* May take the bytes. */
    void (*received)(void *owner, struct buffer *message, bool binary);

    /* The next text to send, which must last until `sent`. If it is empty, waits for a wake. */
    struct slice (*next)(void *owner);
    void (*sent)(void *owner);

    void (*heartbeat)(void *owner);

    /* After every message that had arrived. The WebSocket is no longer the owner's. */
    void (*closed)(void *owner);
};

/* Replies to a request that has passed handshake_check. Takes over its `context` and `finished`. */
struct websocket *websocket_accept(struct request *request,
                                   const struct websocket_handlers *handlers, void *owner);

/* There may be something to send. */
void websocket_wake(struct websocket *socket);

/* While it is paused, neither `received` nor `closed` is called. */
void websocket_pause(struct websocket *socket, bool paused);

/* Gives it up: no handler is called again. The peer may get only the start of `reason`. */
void websocket_close(struct websocket *socket, enum close_code code, const char *reason);
