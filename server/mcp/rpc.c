#include "server/mcp/rpc.h"

#include <math.h>

#include "server/http/reply.h"
#include "server/json/base64.h"
#include "server/mcp/connection.h"

enum { CACHE_MS = 3600 * 1000 };

/* Answering */

const char *rpc_text(const json_t *object, const char *name)
{
    const json_t *value = json_object_get(object, name);
    return fields_is_text(value) ? json_string_value(value) : NULL;
}

static bool is_text(const char *text, const char *expected)
{
    return text != NULL && expected != NULL && strcmp(text, expected) == 0;
}

json_t *rpc_copy_id(json_t *id)
{
    if (json_is_number(id) && fabs(json_number_value(id)) < 0x1p53)
        return fields_plain_number(json_number_value(id)); /* Every number was read as a real. */
    return json_is_string(id) && json_string_length(id) <= KIB ? json_incref(id) : NULL;
}

bool rpc_refuse(const struct message *message, unsigned status, int code, const char *text,
                json_t *data)
{
    reply_json(message->request, status,
               json_pack("{s:s, s:o?, s:{s:i, s:o, s:o*}}", "jsonrpc", "2.0", "id",
                         rpc_copy_id(message->id), "error", "code", code, "message",
                         fields_repaired_text(text), "data", data));
    return false;
}

json_t *rpc_identity(void)
{
    return json_pack("{s:s, s:s}", "name", "warmcell", "version", WARMCELL_VERSION);
}

json_t *rpc_new_response(const struct message *message)
{
    json_t *result = !message->stateless ? json_object()
                                         : json_pack("{s:s, s:{s:o}}", "resultType", "complete",
                                                     "_meta", META "serverInfo", rpc_identity());
    return json_pack("{s:s, s:o, s:o}", "jsonrpc", "2.0", "id", rpc_copy_id(message->id), "result",
                     result);
}

void rpc_answer(const struct message *message, json_t *fields)
{
    json_t *response = rpc_new_response(message);
    json_t *result = json_object_get(response, "result");
    json_object_update_new(result, fields);
    if (message->stateless)
        json_object_update_new(result,
                               json_pack("{s:i, s:s}", "ttlMs", CACHE_MS, "cacheScope", "private"));
    reply_json(message->request, 200, response);
}

json_t *rpc_versions(void)
{
    json_t *versions = json_array();
    for (struct slice rest = slice_of(STATELESS_VERSION " " HANDSHAKE_VERSIONS); rest.length > 0;) {
        struct slice version = slice_split(&rest, ' ');
        json_array_append_new(versions, json_stringn(version.data, version.length));
    }
    return versions;
}

bool rpc_has_handshake(const char *version)
{
    return version != NULL && slice_has_word(slice_of(HANDSHAKE_VERSIONS), ' ', slice_of(version));
}

/* Reading. Each of these has replied if it returns false. */

/* A value that a header could not hold is sent as =?base64?...?= */
static bool header_repeats(const struct message *message, const char *name, const char *value)
{
    static const char opening[] = "=?base64?";
    const char *sent = request_header(message->request, name);
    if (sent == NULL || value == NULL || strncmp(sent, opening, strlen(opening)) != 0)
        return is_text(sent, value);
    OWNED_BUFFER expected = { 0 };
    buffer_puts(&expected, opening);
    base64_append(&expected, slice_of(value));
    buffer_puts(&expected, "?=");
    return is_text(sent, expected.data);
}

static bool refuse_version(const struct message *message)
{
    return rpc_refuse(message, 400, RPC_UNSUPPORTED_VERSION,
                      "this server does not speak that version of the protocol",
                      json_pack("{s:o, s:o}", "supported", rpc_versions(), "requested",
                                fields_repaired_text(message->version)));
}

static bool check_stateless(const struct message *message)
{
    const char *name = rpc_text(message->params, "name");
    if (message->version == NULL ||
        !json_is_object(json_object_get(message->meta, META "clientCapabilities")))
        return rpc_refuse(
            message, 400, RPC_INVALID_PARAMS,
            "`params._meta` needs " META "protocolVersion and " META "clientCapabilities", NULL);
    if (!header_repeats(message, "MCP-Protocol-Version", message->version) ||
        !header_repeats(message, "Mcp-Method", message->method) ||
        (is_text(message->method, "tools/call") && name != NULL &&
         !header_repeats(message, "Mcp-Name", name)))
        return rpc_refuse(
            message, 400, RPC_HEADER_MISMATCH,
            "the headers MCP-Protocol-Version, Mcp-Method and, for a tool, Mcp-Name must "
            "repeat the body",
            NULL);
    return is_text(message->version, STATELESS_VERSION) || refuse_version(message);
}

static bool check_connection(const struct message *message)
{
    if (is_text(message->method, "initialize"))
        return true;
    if (!rpc_has_handshake(message->version))
        return refuse_version(message);
    return message->connection == NULL ||
           connection_is_open(message->request, message->connection) ||
           rpc_refuse(message, 404, RPC_INVALID_REQUEST,
                      "that Mcp-Session-Id is closed; send `initialize` again", NULL);
}

bool rpc_read(struct request *request, struct message *message)
{
    json_t *params = json_object_get(request->json, "params");
    *message = (struct message){ request, json_object_get(request->json, "id"),
                                 rpc_text(request->json, "method"), .params = params,
                                 .meta = json_object_get(params, "_meta") };
    OWNED_JSON id = rpc_copy_id(message->id);
    if (request->json == NULL)
        return rpc_refuse(message, 400,
                          request->error.kind == ERROR_INVALID_JSON ? RPC_PARSE_ERROR
                                                                    : RPC_INVALID_REQUEST,
                          request->error.message, NULL);
    if (!is_text(rpc_text(request->json, "jsonrpc"), "2.0") || message->method == NULL ||
        (message->id != NULL && id == NULL))
        return rpc_refuse(
            message, 400, RPC_INVALID_REQUEST,
            "send one JSON-RPC 2.0 request or notification, with a `method`, and for an `id` "
            "a short string or a number below 2^53",
            NULL);
    if (request_header(request, "Idempotency-Key") != NULL)
        return rpc_refuse(message, 400, RPC_INVALID_REQUEST,
                          "MCP has no Idempotency-Key, and a repeat would run again; leave it out",
                          NULL);

    const char *header = request_header(request, "MCP-Protocol-Version");
    json_t *declared = json_object_get(message->meta, META "protocolVersion");
    message->stateless =
        declared != NULL || is_text(message->method, "server/discover") ||
        (is_text(header, STATELESS_VERSION) && !is_text(message->method, "initialize"));
    if (message->stateless) {
        message->version = rpc_text(message->meta, META "protocolVersion");
        return message->id == NULL || check_stateless(message);
    }
    message->version = header != NULL ? header : ASSUMED_VERSION;
    message->connection = request_header(request, "Mcp-Session-Id");
    return check_connection(message);
}
