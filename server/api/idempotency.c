#include "server/api/idempotency.h"

#include <stdio.h>

#include "server/api/rest.h"
#include "server/store/keys.h"

enum { KEY_MAX_BYTES = 255 };

static const char *key_of(const struct request *request)
{
    return strcmp(request->method, "POST") == 0 ? request_header(request, "Idempotency-Key") : NULL;
}

bool idempotency_given(const struct request *request)
{
    return key_of(request) != NULL;
}

static struct receipt receipt_for(const struct request *request)
{
    struct receipt receipt = { 0 };
    OWNED_STRING owner = permit_owner(request);
    OWNED_STRING key = xasprintf("key\n%s\n%s", owner, key_of(request));
    OWNED_STRING content = xasprintf("request\n%s\n%s", request->target, request->body_digest);
    keys_sign(slice_of(key), receipt.key);
    keys_sign(slice_of(content), receipt.fingerprint);
    return receipt;
}

void idempotency_record(const struct request *request, enum repeat kind, const char *session,
                        const char *execution)
{
    if (!idempotency_given(request))
        return;
    struct receipt receipt = receipt_for(request);
    receipt.kind = kind;
    snprintf(receipt.session, sizeof receipt.session, "%s", session != NULL ? session : "");
    snprintf(receipt.execution, sizeof receipt.execution, "%s", execution != NULL ? execution : "");
    receipts_keep(&receipt);
}

void idempotency_forget(const struct request *request)
{
    if (idempotency_given(request)) {
        struct receipt receipt = receipt_for(request);
        receipts_forget(&receipt);
    }
}

static void answer_repeat(struct request *request, const struct receipt *receipt)
{
    struct error err;
    if (receipt->kind == REPEAT_SECRET) {
        reply_failure(request, ERROR_IDEMPOTENCY,
                      "that Idempotency-Key has made a key, which cannot be shown again; revoke it "
                      "and make another");
        return;
    }
    struct session *session = receipt->kind == REPEAT_EXECUTION
                                  ? session_find_history(request->tenant, receipt->session, &err)
                                  : session_find(request->tenant, receipt->session, &err);
    if (session == NULL)
        reply_error(request, &err);
    else if (receipt->kind == REPEAT_EXECUTION)
        execute_repeat(request, session, receipt->execution);
    else if (receipt->kind == REPEAT_KERNEL)
        kernels_repeat(request, session, receipt->execution);
    else if (receipt->kind == REPEAT_EMPTY)
        reply_empty(request, 204);
    else
        sessions_repeat(request, session, receipt->kind == REPEAT_CREATED ? 201 : 200);
}

static bool needs_handler(const struct request *request, const struct session *session,
                          const struct receipt *receipt)
{
    struct error err;
    if (receipt->kind ==
        REPEAT_CREATED) /* The server may have died before it stored the session. */
        return session_find(request->tenant, receipt->session, &err) == NULL &&
               err.kind == ERROR_SESSION_NOT_FOUND;
    if (receipt->kind == REPEAT_PAUSE) /* A second one waits for the first. */
        return session->pauses > 0;
    return receipt->kind == REPEAT_HANDLER;
}

void idempotency_guard(struct request *request, struct session *session, route_handler *handle)
{
    const char *key = key_of(request);
    if (key == NULL) {
        handle(request, session);
        return;
    }
    if (key[0] == '\0' || strlen(key) > KEY_MAX_BYTES) {
        reply_failure(request, ERROR_INVALID_REQUEST, "Idempotency-Key must have 1 to %d bytes",
                      KEY_MAX_BYTES);
        return;
    }

    const struct receipt asked = receipt_for(request);
    struct receipt found = asked;
    struct error err;
    bool seen = receipts_find(&found);
    if (!seen && !receipts_check_room(&err)) {
        reply_error(request, &err);
    } else if (!seen) {
        handle(request, session);
        if (request->status < 400 && !receipts_find(&found))
            idempotency_record(request, REPEAT_HANDLER, NULL, NULL);
    } else if (strcmp(found.fingerprint, asked.fingerprint) != 0) {
        reply_failure(request, ERROR_IDEMPOTENCY,
                      "that Idempotency-Key has been used for a different request; give each "
                      "request its own");
    } else if (needs_handler(request, session, &found)) {
        handle(request, session);
    } else if (found.kind == REPEAT_FORK) {
        if (!forks_repeat(request, found.session))
            handle(request, session);
    } else {
        answer_repeat(request, &found);
    }
}
