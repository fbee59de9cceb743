/*
 * Who may send requests into a sandbox, and how E2B words a refusal. Such a request carries no key:
 * it names its sandbox in a header, and has a token that is good for that sandbox alone.
 */
#pragma once

#include "server/http/reply.h"
#include "server/routing/router.h"
#include "server/store/keys.h"

enum access_token { TOKEN_ENVD, TOKEN_TRAFFIC };

/* Derived from the sandbox's id, so none is stored. */
void access_token(const struct session *sandbox, enum access_token kind,
                  char out[SIGNATURE_DIGITS + 1]);

/* A door's `admit`. It keeps the sandbox's id in request->id, so patterns must use {name}. */
bool access_admit(struct request *request, struct error *err);

/* For an `admit` that has found other proof, such as a signed URL. */
bool access_grant(struct request *request, const struct session *sandbox, struct error *err);

/* A door's `find`. A paused sandbox is as good as gone, unless it is one that traffic resumes. */
bool access_find(const struct request *request, struct session **sandbox, struct error *err);

/* A door's `refuse`: {code, message}, and 502 for a sandbox that is gone. */
error_wording access_refuse;

/* The message of such an error follows these words, which the SDKs look for. */
#define ACCESS_GONE "The sandbox was not found: "
bool access_is_gone(const struct error *err);

/* For other wordings, since that 502 is the same on every route. True if it has replied. */
bool access_refuse_gone(struct request *request, const struct error *err);

/* Replies {code, message} with exactly this status. */
void access_reply_error(struct request *request, unsigned status, const char *message);
