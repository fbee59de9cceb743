#include "server/mcp/endpoint.h"

#include "base/hex.h"
#include "server/cluster/cluster.h"
#include "server/egress/policy.h"
#include "server/http/reply.h"
#include "server/mcp/call.h"
#include "server/mcp/connection.h"
#include "server/mcp/rpc.h"
#include "server/packages/index.h"
#include "server/routing/permit.h"

#define INSTRUCTIONS                                                                               \
    "A private Python sandbox for data analysis and scripts. Variables and files persist from "    \
    "one call to the next, so load data once and build on it."

enum { CLIENT_NAME_BYTES = 64 };

extern const struct slice mcp_tools_document; /* tools.json, by way of embed.py. */

/* Connections */

/* The name of the session for calls that name none, for the caller to free. */
static char *usual_session(const struct message *message)
{
    const char *chosen = query_get(&message->request->query, "session");
    const char *client = rpc_text(json_object_get(message->meta, META "clientInfo"), "name");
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
    if (connection == NULL || !connection_is_open(request, connection)) {
        rpc_refuse(&message, connection == NULL ? 400 : 404, RPC_INVALID_REQUEST,
                   "send the Mcp-Session-Id of a connection that is open", NULL);
        return;
    }
    connection_close(request, connection);
    call_cancel(request, connection, NULL);
    cluster_repeat(request);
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
    const char *offered = rpc_text(message->params, "protocolVersion");
    rpc_answer(message,
               json_pack("{s:s, s:{s:{}}, s:o, s:s}", "protocolVersion",
                         rpc_has_handshake(offered) ? offered : HANDSHAKE_VERSION, "capabilities",
                         "tools", "serverInfo", rpc_identity(), "instructions", INSTRUCTIONS));
    char connection[CONNECTION_DIGITS + 1];
    random_hex(stpcpy(connection, sessions_node()), CONNECTION_DIGITS - SESSION_NODE_DIGITS);
    reply_add_header(message->request, "Mcp-Session-Id", connection);
}

static void discover(const struct message *message)
{
    rpc_answer(message, json_pack("{s:o, s:{s:{}}, s:s}", "supportedVersions", rpc_versions(),
                                  "capabilities", "tools", "instructions", INSTRUCTIONS));
}

static void ping(const struct message *message)
{
    rpc_answer(message, json_object());
}

static void list_tools(const struct message *message)
{
    struct error unused;
    json_t *tools = json_loadb(mcp_tools_document.data, mcp_tools_document.length, 0, NULL);
    for (size_t i = json_array_size(tools); i-- > 0;) {
        const struct tool *tool = tools_find(rpc_text(json_array_get(tools, i), "name"));
        if (tool->handle == run_python || tool->handle == run_command)
            json_object_set_new(json_object_get(json_array_get(tools, i), "annotations"),
                                "openWorldHint", json_boolean(policy_rules()[0] != '\0'));
        if (!permit_allows(&message->request->permit, tool->needs) ||
            (tool->handle == run_install && !index_check_install(false, &unused)))
            json_array_remove(tools, i);
    }
    rpc_answer(message, json_pack("{s:o}", "tools", tools));
}

static void call_tool(const struct message *message)
{
    const char *name = rpc_text(message->params, "name");
    json_t *arguments = fields_given(message->params, "arguments");
    const struct tool *tool = name != NULL ? tools_find(name) : NULL;
    if (tool == NULL || (arguments != NULL && !json_is_object(arguments))) {
        rpc_refuse(message, 200, RPC_INVALID_PARAMS,
                   tool == NULL ? "`name` must be one of the tools in tools/list"
                                : "`arguments` must be an object",
                   NULL);
        return;
    }
    call_start(message->request, tool,
               (struct call_terms){
                   .response = rpc_new_response(message),
                   .arguments = json_is_object(arguments) ? json_incref(arguments) : json_object(),
                   .progress_token = rpc_copy_id(json_object_get(message->meta, "progressToken")),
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

void mcp_post(struct request *request, struct session *session)
{
    struct message message;
    if (!rpc_read(request, &message))
        return;
    if (message.id == NULL) {
        OWNED_JSON cancelled = rpc_copy_id(json_object_get(message.params, "requestId"));
        if (strcmp(message.method, "notifications/cancelled") == 0 && message.connection != NULL &&
            cancelled != NULL) {
            call_cancel(request, message.connection, cancelled);
            cluster_repeat(request);
        }
        reply_empty(request, 202);
        return;
    }
    for (const struct method *method = methods; method < &methods[LENGTH(methods)]; method++) {
        if (strcmp(message.method, method->name) == 0 &&
            (message.stateless ? method->stateless : method->with_handshake)) {
            method->handle(&message);
            return;
        }
    }
    rpc_refuse(&message, message.stateless ? 404 : 200, RPC_NO_METHOD,
               "there is no such method; this server has only tools", NULL);
}

/* In a cluster */

/* As a result, which a model gets to read. An HTTP error would end its client's connection. */
static void refuse_call(struct request *request, const struct error *err, unsigned status,
                        const char *code)
{
    struct message message;
    if (!rpc_read(request, &message))
        return;
    json_t *response = rpc_new_response(&message);
    json_object_update_new(json_object_get(response, "result"),
                           json_pack("{s:[{s:s, s:o}], s:b}", "content", "type", "text", "text",
                                     json_sprintf("Error: %s.", err->message), "isError", true));
    reply_json(request, 200, response);
}

static bool divert_call(const struct message *message)
{
    const char *given = rpc_text(json_object_get(message->params, "arguments"), "session");
    OWNED_STRING usual = usual_session(message);
    OWNED_JSON repaired = fields_repaired_text(given != NULL && given[0] != '\0' ? given : usual);
    const char *name = json_string_value(repaired);
    return cluster_divert(
        message->request,
        hex_is_id(name, SESSION_ID_DIGITS)
            ? &(struct whereabouts){ name, .refuse = refuse_call }
            : &(struct whereabouts){ NULL, &session_directory, name, true, refuse_call });
}

bool mcp_divert(struct request *request)
{
    struct message message;
    if (strcmp(request->method, "DELETE") == 0) {
        const char *connection = request_header(request, "Mcp-Session-Id");
        OWNED_STRING name = connection != NULL ? xasprintf("mcp-%s", connection) : NULL;
        return cluster_divert(request, &(struct whereabouts){ NULL, &session_directory, name });
    }
    if (!rpc_read(request, &message))
        return true;
    return message.id != NULL && strcmp(message.method, "tools/call") == 0 && divert_call(&message);
}
