#include "server/http/handshake.h"

#include <nettle/base64.h>
#include <nettle/sha1.h>

#include "server/http/headers.h"
#include "server/http/reply.h"

enum { KEY_CHARS = 24 };

bool handshake_check(const struct request *request, struct error *err)
{
    const char *key = request_header(request, "Sec-WebSocket-Key");
    const char *version = request_header(request, "Sec-WebSocket-Version");
    if (strcmp(request->method, "GET") != 0 ||
        !request_header_has(request, "Upgrade", "websocket") ||
        !request_header_has(request, "Connection", "upgrade"))
        return fail(err, ERROR_INVALID_REQUEST,
                    "this is a WebSocket, and the request asks for none; a proxy must pass on the "
                    "Upgrade and Connection headers");
    if (version == NULL || strcmp(version, "13") != 0)
        return fail(err, ERROR_INVALID_REQUEST, "Sec-WebSocket-Version must be 13");
    return (key != NULL && strlen(key) == KEY_CHARS) ||
           fail(err, ERROR_INVALID_REQUEST, "Sec-WebSocket-Key must be 16 bytes, in base64");
}

/* RFC 6455, section 4.2.2. */
static void add_proof(struct request *request)
{
    OWNED_STRING text = xasprintf("%s258EAFA5-E914-47DA-95CA-C5AB0DC85B11",
                                  request_header(request, "Sec-WebSocket-Key"));
    struct sha1_ctx context;
    uint8_t digest[SHA1_DIGEST_SIZE];
    char proof[BASE64_ENCODE_RAW_LENGTH(SHA1_DIGEST_SIZE) + 1] = "";
    sha1_init(&context);
    sha1_update(&context, strlen(text), (const uint8_t *)text);
    sha1_digest(&context, sizeof digest, digest);
    base64_encode_raw(proof, sizeof digest, digest);
    reply_add_header(request, "Sec-WebSocket-Accept", proof);
}

void handshake_reply(struct request *request, upgrade_handler *upgraded)
{
    request_respond(request, 101, request_upgrade_response(request, upgraded));
    reply_add_header(request, "Upgrade", "websocket");
    add_proof(request);
}
