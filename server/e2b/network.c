/*
 * E2B's lists of hosts, as a session's. There, what is allowed wins over what is denied, and here
 * all else is denied already, so `denyOut` changes nothing. What a configuration leaves out is
 * cleared, and so are services, or denying everything would leave a way out.
 */
#include "server/e2b/control.h"

static bool add_host(json_t *allow, const json_t *entry, struct error *err)
{
    const char *text = json_string_value(entry);
    if (text == NULL)
        return fail(err, ERROR_INVALID_REQUEST, "each entry of `allowOut` must be a string");
    bool is_numeric = text[strspn(text, "0123456789abcdefABCDEF.:/")] == '\0';
    size_t length = is_numeric ? strcspn(text, "/") : strlen(text);
    if (text[length] != '\0' && (strcmp(text + length, "/32") != 0 || strchr(text, ':') != NULL))
        return fail(err, ERROR_UNSUPPORTED,
                    "warmcell does not support ranges of addresses (\"%.100s\" in `allowOut`). "
                    "Name each host",
                    text);
    json_array_append_new(allow, json_stringn(text, length));
    return true;
}

json_t *network_read(const json_t *config, struct error *err)
{
    const json_t *entries = fields_given(config, "allowOut");
    if (entries != NULL && !json_is_array(entries)) {
        error_set(err, ERROR_INVALID_REQUEST, "`allowOut` must be a list");
        return NULL;
    }
    OWNED_JSON allow = json_array();
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (!add_host(allow, json_array_get(entries, i), err))
            return NULL;
    return json_pack("{s:O, s:[]}", "allow", allow, "services");
}

json_t *network_describe(const struct session *sandbox)
{
    json_t *allowed = sandbox->settings.allowed;
    return json_pack("{s:O*, s:[s], s:b}", "allowOut",
                     json_array_size(allowed) > 0 ? allowed : NULL, "denyOut", "0.0.0.0/0",
                     "allowPublicTraffic", false);
}

void network_replace(struct request *request, struct session *sandbox)
{
    struct error err;
    json_t *network =
        offline_check_network(request->json, &err) ? network_read(request->json, &err) : NULL;
    if (network == NULL) {
        reply_error(request, &err);
        return;
    }
    OWNED_JSON change = json_pack("{s:o}", "network", network);
    session_change(sandbox, request_actor(request), change, later_reply(request, sandbox, NULL));
}
