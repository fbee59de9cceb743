/*
 * Until 2025-11-25 a client opens with `initialize`, and may be given an Mcp-Session-Id. From
 * 2026-07-28 there is no opening, and each request says its version in `_meta`. So each request
 * shows by itself which generation it is of, and nothing is remembered about a client.
 */
#include "server/mcp/endpoint.h"

#include <math.h>
#include <nettle/base64.h>

#include "base/hex.h"
#include "server/egress/policy.h"
#include "server/http/reply.h"
#include "server/mcp/call.h"
#include "server/packages/index.h"
#include "server/routing/permit.h"
#include "server/store/keys.h"
#include "server/store/receipts.h"

#define META "io.modelcontextprotocol/"
#define STATELESS_VERSION "2026-07-28"
#define HANDSHAKE_VERSION "2025-11-25"
#define ASSUMED_VERSION "2025-03-26"
#define LINKLESS_VERSIONS ASSUMED_VERSION " 2024-11-05"
#define HANDSHAKE_VERSIONS HANDSHAKE_VERSION " 2025-06-18 " LINKLESS_VERSIONS

#define INSTRUCTIONS                                                                               \
    "A private Python sandbox for data analysis and scripts. Variables and files persist from "    \
    "one call to the next, so load data once and build on it."

enum {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_NO_METHOD = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_HEADER_MISMATCH = -32020,
    RPC_UNSUPPORTED_VERSION = -32022,
};
enum { CONNECTION_DIGITS = 32, CACHE_MS = 3600 * 1000, CLIENT_NAME_BYTES = 64 };

extern const struct slice mcp_tools_document; /* tools.json, by way of embed.py. */

/* All borrowed from the request. */
struct message {
    struct request *request;
    json_t *id; /* NULL for a notification. */
    const char *method, *version;
    const char *connection; /* Its Mcp-Session-Id, or NULL. */
    json_t *params, *meta;
    bool stateless;
};

/* Answering */

static const char *text_at(const json_t *object, const char *name)
{
    const json_t *value = json_object_get(object, name);
    const char *text = json_string_value(value);
    return text != NULL && strlen(text) == json_string_length(value) ? text : NULL;
}

static bool is_text(const char *text, const char *expected)
{
    return text != NULL && expected != NULL && strcmp(text, expected) == 0;
}

/* A new reference, or NULL unless it could be an id or a token, and goes back just as it came. */
static json_t *copy_id(json_t *id)
{
    if (json_is_number(id) && fabs(json_number_value(id)) < 0x1p53)
        return fields_plain_number(json_number_value(id)); /* Every number was read as a real. */
    return json_is_string(id) && json_string_length(id) <= KIB ? json_incref(id) : NULL;
}

/* Takes `data`, which may be NULL. Returns false. */
static bool refuse(const struct message *message, unsigned status, int code, const char *text,
                   json_t *data)
{
    reply_json(message->request, status,
               json_pack("{s:s, s:o?, s:{s:i, s:o, s:o*}}", "jsonrpc", "2.0", "id",
                         copy_id(message->id), "error", "code", code, "message",
                         fields_repaired_text(text), "data", data));
    return false;
}

static json_t *identity(void)
{
    return json_pack("{s:s, s:s}", "name", "warmcell", "version", WARMCELL_VERSION);
}

/* A response whose result has only what every result has. */
static json_t *new_response(const struct message *message)
{
    json_t *result = !message->stateless ? json_object()
                                         : json_pack("{s:s, s:{s:o}}", "resultType", "complete",
                                                     "_meta", META "serverInfo", identity());
    return json_pack("{s:s, s:o, s:o}", "jsonrpc", "2.0", "id", copy_id(message->id), "result",
                     result);
}

/* Takes `fields`. */
static void answer(const struct message *message, json_t *fields)
{
    json_t *response = new_response(message);
    json_t *result = json_object_get(response, "result");
    json_object_update_new(result, fields);
    if (message->stateless)
        json_object_update_new(result,
                               json_pack("{s:i, s:s}", "ttlMs", CACHE_MS, "cacheScope", "private"));
    reply_json(message->request, 200, response);
}

static json_t *supported_versions(void)
{
    json_t *versions = json_array();
    for (struct slice rest = slice_of(STATELESS_VERSION " " HANDSHAKE_VERSIONS); rest.length > 0;) {
        struct slice version = slice_split(&rest, ' ');
        json_array_append_new(versions, json_stringn(version.data, version.length));
    }
    return versions;
}

static bool has_handshake(const char *version)
{
    return version != NULL && slice_has_word(slice_of(HANDSHAKE_VERSIONS), ' ', slice_of(version));
}

/* Connections */

/* The store remembers for a day that one has been closed, as it does an Idempotency-Key. */
static struct receipt closing_of(const struct request *request, const char *connection)
{
    struct receipt receipt = { 0 };
    OWNED_STRING owner = permit_owner(request);
    OWNED_STRING text = xasprintf("mcp\n%s\n%s", owner, connection);
    keys_sign(slice_of(text), receipt.key);
    return receipt;
}

static bool is_open(const struct request *request, const char *connection)
{
    struct receipt closing = closing_of(request, connection);
    return strlen(connection) == CONNECTION_DIGITS &&
           strspn(connection, "0123456789abcdef") == CONNECTION_DIGITS && !receipts_find(&closing);
}

/* The name of the session for calls that name none, for the caller to free. */
static char *usual_session(const struct message *message)
{
    const char *chosen = query_get(&message->request->query, "session");
    const char *client = text_at(json_object_get(message->meta, META "clientInfo"), "name");
    if (chosen != NULL && chosen[0] != '\0')
        return xstrdup(chosen);
    if (message->connection != NULL)
        return xasprintf("mcp-%s", message->connection);
    return client != NULL ? xasprintf("mcp-%.*s", CLIENT_NAME_BYTES, client) : xstrdup("mcp");
}

void mcp_delete(struct request *request, struct session *session)
{
    const struct message message = { .request = request };
    const char *connection = request_header(request, "Mcp-Session-Id");
    if (connection == NULL || !is_open(request, connection)) {
        refuse(&message, connection == NULL ? 400 : 404, RPC_INVALID_REQUEST,
               "send the Mcp-Session-Id of a connection that is open", NULL);
        return;
    }
    struct error unused;
    const struct receipt closing = closing_of(request, connection);
    if (receipts_check_room(&unused))
        receipts_keep(&closing);
    call_cancel(request, connection, NULL);
    OWNED_STRING name = xasprintf("mcp-%s", connection);
    session = session_find_named(request->tenant, name);
    if (session != NULL && permit_allows(&request->permit, MAY_MANAGE) &&
        permit_reaches(&request->permit, session->id))
        session_end(session, request_actor(request), "its MCP client closed the connection", 0,
                    NULL);
    reply_empty(request, 204);
}

/* Methods */

static void initialize(const struct message *message)
{
    const char *offered = text_at(message->params, "protocolVersion");
    answer(message, json_pack("{s:s, s:{s:{}}, s:o, s:s}", "protocolVersion",
                              has_handshake(offered) ? offered : HANDSHAKE_VERSION, "capabilities",
                              "tools", "serverInfo", identity(), "instructions", INSTRUCTIONS));
    char connection[CONNECTION_DIGITS + 1];
    random_hex(connection, CONNECTION_DIGITS);
    reply_add_header(message->request, "Mcp-Session-Id", connection);
}

static void discover(const struct message *message)
{
    answer(message, json_pack("{s:o, s:{s:{}}, s:s}", "supportedVersions", supported_versions(),
                              "capabilities", "tools", "instructions", INSTRUCTIONS));
}

static void ping(const struct message *message)
{
    answer(message, json_object());
}

static void list_tools(const struct message *message)
{
    struct error unused;
    json_t *tools = json_loadb(mcp_tools_document.data, mcp_tools_document.length, 0, NULL);
    for (size_t i = json_array_size(tools); i-- > 0;) {
        const struct tool *tool = call_find_tool(text_at(json_array_get(tools, i), "name"));
        if (tool->handle == run_python || tool->handle == run_command)
            json_object_set_new(json_object_get(json_array_get(tools, i), "annotations"),
                                "openWorldHint", json_boolean(policy_rules()[0] != '\0'));
        if (!permit_allows(&message->request->permit, tool->needs) ||
            (tool->handle == run_install && !index_check_install(false, &unused)))
            json_array_remove(tools, i);
    }
    answer(message, json_pack("{s:o}", "tools", tools));
}

static void call_tool(const struct message *message)
{
    const char *name = text_at(message->params, "name");
    json_t *arguments = json_object_get(message->params, "arguments");
    const struct tool *tool = name != NULL ? call_find_tool(name) : NULL;
    if (tool == NULL ||
        (arguments != NULL && !json_is_null(arguments) && !json_is_object(arguments))) {
        refuse(message, 200, RPC_INVALID_PARAMS,
               tool == NULL ? "`name` must be one of the tools in tools/list"
                            : "`arguments` must be an object",
               NULL);
        return;
    }
    call_start(message->request, tool,
               (struct call_terms){
                   .response = new_response(message),
                   .arguments = json_is_object(arguments) ? json_incref(arguments) : json_object(),
                   .progress_token = copy_id(json_object_get(message->meta, "progressToken")),
                   .usual_session = usual_session(message),
                   .connection = message->connection != NULL ? xstrdup(message->connection) : NULL,
                   .takes_links = !slice_has_word(slice_of(LINKLESS_VERSIONS), ' ',
                                                  slice_of(message->version)),
               });
}

static const struct method {
    const char *name;
    void (*handle)(const struct message *message);
    bool with_handshake, stateless;
} methods[] = {
    { "initialize", initialize, true, false },    { "ping", ping, true, false },
    { "server/discover", discover, false, true }, { "tools/list", list_tools, true, true },
    { "tools/call", call_tool, true, true },
};

/* Reading. Each of these has replied if it returns false. */

/* A value that a header could not hold is sent as =?base64?...?= */
static bool header_repeats(const struct message *message, const char *name, const char *value)
{
    static const char opening[] = "=?base64?";
    const char *sent = request_header(message->request, name);
    if (sent == NULL || value == NULL || strncmp(sent, opening, strlen(opening)) != 0)
        return is_text(sent, value);
    OWNED_STRING encoded = xcalloc(BASE64_ENCODE_RAW_LENGTH(strlen(value)) + 1, 1);
    base64_encode_raw(encoded, strlen(value), (const uint8_t *)value);
    OWNED_STRING expected = xasprintf("%s%s?=", opening, encoded);
    return is_text(sent, expected);
}

static bool refuse_version(const struct message *message)
{
    return refuse(message, 400, RPC_UNSUPPORTED_VERSION,
                  "this server does not speak that version of the protocol",
                  json_pack("{s:o, s:o}", "supported", supported_versions(), "requested",
                            fields_repaired_text(message->version)));
}

static bool check_stateless(const struct message *message)
{
    const char *name = text_at(message->params, "name");
    if (message->version == NULL ||
        !json_is_object(json_object_get(message->meta, META "clientCapabilities")))
        return refuse(message, 400, RPC_INVALID_PARAMS,
                      "`params._meta` needs " META "protocolVersion and " META "clientCapabilities",
                      NULL);
    if (!header_repeats(message, "MCP-Protocol-Version", message->version) ||
        !header_repeats(message, "Mcp-Method", message->method) ||
        (is_text(message->method, "tools/call") && name != NULL &&
         !header_repeats(message, "Mcp-Name", name)))
        return refuse(message, 400, RPC_HEADER_MISMATCH,
                      "the headers MCP-Protocol-Version, Mcp-Method and, for a tool, Mcp-Name must "
                      "repeat the body",
                      NULL);
    return is_text(message->version, STATELESS_VERSION) || refuse_version(message);
}

static bool check_connection(const struct message *message)
{
    if (is_text(message->method, "initialize"))
        return true;
    if (!has_handshake(message->version))
        return refuse_version(message);
    return message->connection == NULL || is_open(message->request, message->connection) ||
           refuse(message, 404, RPC_INVALID_REQUEST,
                  "that Mcp-Session-Id is closed; send `initialize` again", NULL);
}

static bool read_message(struct request *request, struct message *message)
{
    json_t *params = json_object_get(request->json, "params");
    *message = (struct message){ request, json_object_get(request->json, "id"),
                                 text_at(request->json, "method"), .params = params,
                                 .meta = json_object_get(params, "_meta") };
    OWNED_JSON id = copy_id(message->id);
    if (request->json == NULL)
        return refuse(message, 400,
                      request->error.kind == ERROR_INVALID_JSON ? RPC_PARSE_ERROR
                                                                : RPC_INVALID_REQUEST,
                      request->error.message, NULL);
    if (!is_text(text_at(request->json, "jsonrpc"), "2.0") || message->method == NULL ||
        (message->id != NULL && id == NULL))
        return refuse(
            message, 400, RPC_INVALID_REQUEST,
            "send one JSON-RPC 2.0 request or notification, with a `method`, and for an `id` "
            "a short string or a number below 2^53",
            NULL);
    if (request_header(request, "Idempotency-Key") != NULL)
        return refuse(message, 400, RPC_INVALID_REQUEST,
                      "MCP has no Idempotency-Key, and a repeat would run again; leave it out",
                      NULL);

    const char *header = request_header(request, "MCP-Protocol-Version");
    json_t *declared = json_object_get(message->meta, META "protocolVersion");
    message->stateless =
        declared != NULL || is_text(message->method, "server/discover") ||
        (is_text(header, STATELESS_VERSION) && !is_text(message->method, "initialize"));
    if (message->stateless) {
        message->version = text_at(message->meta, META "protocolVersion");
        return message->id == NULL || check_stateless(message);
    }
    message->version = header != NULL ? header : ASSUMED_VERSION;
    message->connection = request_header(request, "Mcp-Session-Id");
    return check_connection(message);
}

void mcp_post(struct request *request, struct session *session)
{
    struct message message;
    if (!read_message(request, &message))
        return;
    if (message.id == NULL) {
        OWNED_JSON cancelled = copy_id(json_object_get(message.params, "requestId"));
        if (is_text(message.method, "notifications/cancelled") && message.connection != NULL &&
            cancelled != NULL)
            call_cancel(request, message.connection, cancelled);
        reply_empty(request, 202);
        return;
    }
    for (const struct method *method = methods; method < &methods[LENGTH(methods)]; method++) {
        if (is_text(message.method, method->name) &&
            (message.stateless ? method->stateless : method->with_handshake)) {
            method->handle(&message);
            return;
        }
    }
    refuse(&message, message.stateless ? 404 : 200, RPC_NO_METHOD,
           "there is no such method; this server has only tools", NULL);
}
