/*
 * One JSON-RPC message of MCP, and its response.
 *
 * Until 2025-11-25 a client opens with `initialize`, and may be given an Mcp-Session-Id. From
 * 2026-07-28 there is no opening, and each request says its version in `_meta`. So each request
 * shows by itself which generation it is of, and nothing is remembered about a client.
 */
#pragma once

#include "server/http/request.h"

#define META "io.modelcontextprotocol/"
#define STATELESS_VERSION "2026-07-28"
#define HANDSHAKE_VERSION "2025-11-25"
#define ASSUMED_VERSION "2025-03-26"
#define LINKLESS_VERSIONS ASSUMED_VERSION " 2024-11-05"
#define HANDSHAKE_VERSIONS HANDSHAKE_VERSION " 2025-06-18 " LINKLESS_VERSIONS

enum {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_NO_METHOD = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_HEADER_MISMATCH = -32020,
    RPC_UNSUPPORTED_VERSION = -32022,
};

/* All borrowed from the request. */
struct message {
    struct request *request;
    json_t *id; /* NULL for a notification. */
    const char *method, *version;
    const char *connection; /* Its Mcp-Session-Id, or NULL. */
    json_t *params, *meta;
    bool stateless;
};

/* Has replied if it returns false. */
bool rpc_read(struct request *request, struct message *message);

/* A member that is a string with no NUL in it, or NULL. */
const char *rpc_text(const json_t *object, const char *name);

/* A new reference, or NULL unless it could be an id or a token, and goes back just as it came. */
json_t *rpc_copy_id(json_t *id);

/* Takes `data`, which may be NULL. Returns false. */
bool rpc_refuse(const struct message *message, unsigned status, int code, const char *text,
                json_t *data);

/* A response whose result has only what every result has. */
json_t *rpc_new_response(const struct message *message);

/* Takes `fields`. */
void rpc_answer(const struct message *message, json_t *fields);

/* New values: of `serverInfo`, and the versions of the protocol that it speaks. */
json_t *rpc_identity(void);
json_t *rpc_versions(void);

bool rpc_has_handshake(const char *version);
