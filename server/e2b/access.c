#include "server/e2b/access.h"

#include <nettle/base64.h>

#include "server/e2b/sandbox.h"

#define ENVD_PORT "49983"
#define INTERPRETER_PORT "49999"

static char *token_subject(const struct session *sandbox, enum access_token kind)
{
    return xasprintf("e2b %s token\n%s", kind == TOKEN_ENVD ? "envd" : "traffic", sandbox->id);
}

void access_token(const struct session *sandbox, enum access_token kind,
                  char out[SIGNATURE_DIGITS + 1])
{
    OWNED_STRING subject = token_subject(sandbox, kind);
    keys_sign(slice_of(subject), out);
}

static bool has_token(const struct request *request, const char *header,
                      const struct session *sandbox, enum access_token kind)
{
    const char *token = request_header(request, header);
    OWNED_STRING subject = token_subject(sandbox, kind);
    return token != NULL && keys_verify(slice_of(subject), token);
}

static bool check_port(const struct request *request, struct error *err)
{
    const char *port = request_header(request, "E2b-Sandbox-Port");
    return port == NULL || strcmp(port, ENVD_PORT) == 0 || strcmp(port, INTERPRETER_PORT) == 0 ||
           fail(err, ERROR_UNSUPPORTED,
                "warmcell does not support exposed ports; reach port %.10s from a cell or a "
                "command in the sandbox",
                port);
}

static bool check_user(const char *name, struct error *err)
{
    return name == NULL || name[0] == '\0' || strcmp(name, "user") == 0 ||
           fail(err, ERROR_UNSUPPORTED,
                "warmcell does not support the user \"%.64s\": everything in a sandbox runs as "
                "\"user\", and there is no root",
                name);
}

/* Connect calls name their user as Basic credentials with no password. */
static bool check_basic_user(const struct request *request, struct error *err)
{
    OWNED_STRING encoded = router_credentials(request, "Basic");
    if (encoded == NULL)
        return true;
    size_t length = BASE64_DECODE_LENGTH(strlen(encoded));
    OWNED_STRING name = xcalloc(length + 1, 1);
    struct base64_decode_ctx decoder;
    base64_decode_init(&decoder);
    if (!base64_decode_update(&decoder, &length, (uint8_t *)name, strlen(encoded), encoded))
        return fail(err, ERROR_INVALID_REQUEST, "the Basic credentials are not base64");
    name[strcspn(name, ":")] = '\0';
    return check_user(name, err);
}

bool access_grant(struct request *request, const struct session *sandbox, struct error *err)
{
    request->id = xstrdup(sandbox->id);
    router_admit_tenant(request, sandbox->tenant);
    return check_port(request, err) && check_user(query_get(&request->query, "username"), err) &&
           check_basic_user(request, err);
}

bool access_admit(struct request *request, struct error *err)
{
    const char *id = request_header(request, "E2b-Sandbox-Id");
    if (id == NULL)
        return fail(err, ERROR_UNAUTHORIZED, "name a sandbox in the header E2b-Sandbox-Id");
    const struct session *sandbox = sandbox_find_any(id, err);
    if (sandbox == NULL)
        return false;
    if (!has_token(request, "X-Access-Token", sandbox, TOKEN_ENVD) &&
        !has_token(request, "E2B-Traffic-Access-Token", sandbox, TOKEN_TRAFFIC))
        return fail(err, ERROR_UNAUTHORIZED,
                    "the access token is missing, or is not this sandbox's; connect to get it");
    return access_grant(request, sandbox, err);
}

bool access_find(const struct request *request, struct session **sandbox, struct error *err)
{
    *sandbox = sandbox_find(request->tenant, request->id, err);
    return *sandbox != NULL && sandbox_wake(*sandbox, err);
}

void access_reply_error(struct request *request, unsigned status, const char *message)
{
    reply_json(
        request, status,
        json_pack("{s:i, s:o}", "code", (int)status, "message", fields_repaired_text(message)));
}

bool access_is_gone(const struct error *err)
{
    return err->kind == ERROR_SESSION_NOT_FOUND || err->kind == ERROR_SESSION_ENDED;
}

bool access_refuse_gone(struct request *request, const struct error *err)
{
    if (!access_is_gone(err))
        return false;
    OWNED_STRING message = xasprintf(ACCESS_GONE "%s", err->message);
    access_reply_error(request, 502, message);
    return true;
}

void access_refuse(struct request *request, const struct error *err, unsigned status,
                   const char *code)
{
    if (!access_refuse_gone(request, err))
        access_reply_error(request, status, err->message);
}
