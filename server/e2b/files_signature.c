#include "server/e2b/files_signature.h"

#include <nettle/base64.h>
#include <nettle/memops.h>
#include <nettle/sha2.h>
#include <stdio.h>

#include "base/clock.h"
#include "server/e2b/access.h"
#include "server/e2b/divert.h"
#include "server/e2b/sandbox.h"
#include "server/limits/limits.h"

#define VERSION "v1_"

enum { DIGEST_DIGITS = 43, SECOND_US = 1000000 };

static const struct error no_signer = {
    ERROR_UNAUTHORIZED, "invalid signature: the URL has been changed, or its sandbox is gone"
};

/* The signed text is path:operation:user:token, and then :expiration if there is one. */
struct claim {
    struct sha256_ctx before_token; /* Hashed once, so a long path makes no try dearer. */
    char after_token[24];
    const char *digits;
    int64_t expires_s;
};

static const char *parameter(const struct request *request, const char *name)
{
    const char *value = query_get(&request->query, name);
    return value != NULL ? value : "";
}

static void hash(struct sha256_ctx *context, const char *text)
{
    sha256_update(context, strlen(text), (const uint8_t *)text);
}

static bool read_claim(const struct request *request, struct claim *claim, struct error *err)
{
    const char *signature = parameter(request, "signature");
    if (strncmp(signature, VERSION, strlen(VERSION)) != 0 ||
        strlen(signature) != strlen(VERSION) + DIGEST_DIGITS)
        return fail(err, ERROR_UNAUTHORIZED,
                    "the signature is malformed; use the URL exactly as it was given");
    claim->digits = signature + strlen(VERSION);

    claim->expires_s = INT64_MAX;
    if (!parameter_whole(request, "signature_expiration", INT64_MIN, INT64_MAX, &claim->expires_s,
                         err))
        return false;
    if (query_get(&request->query, "signature_expiration") != NULL)
        snprintf(claim->after_token, sizeof claim->after_token, ":%jd", (intmax_t)claim->expires_s);

    /* The user is hashed as it came, and access_grant then refuses any that holds a colon. */
    OWNED_STRING text = xasprintf("%s:%s:%s:", parameter(request, "path"),
                                  strcmp(request->method, "POST") == 0 ? "write" : "read",
                                  parameter(request, "username"));
    sha256_init(&claim->before_token);
    hash(&claim->before_token, text);
    return true;
}

static bool is_signed_by(const struct claim *claim, const struct session *sandbox)
{
    char token[SIGNATURE_DIGITS + 1], digits[BASE64_ENCODE_RAW_LENGTH(SHA256_DIGEST_SIZE)];
    uint8_t digest[SHA256_DIGEST_SIZE];
    struct sha256_ctx context = claim->before_token;
    access_token(sandbox, TOKEN_ENVD, token);
    hash(&context, token);
    hash(&context, claim->after_token);
    sha256_digest(&context, sizeof digest, digest);
    base64_encode_raw(digits, sizeof digest, digest);
    return memeql_sec(digits, claim->digits, DIGEST_DIGITS);
}

/* The URL names no sandbox, so each one's token is tried, and for anyone who asks. */
static const struct session *find_signer(const struct claim *claim, struct error *err)
{
    static int64_t second, tries;
    int64_t now = clock_now_us() / SECOND_US;
    tries = now == second ? tries : 0;
    second = now;
    if (tries >= limits.max_signature_tries_per_s) {
        error_set(err, ERROR_QUOTA,
                  "the server is checking too many signed URLs (max_signature_tries_per_s); try "
                  "again shortly");
        return NULL;
    }

    /* The newest first: the old ones are mostly paused. */
    for (struct list *node = sessions_all()->previous; node != sessions_all();
         node = node->previous) {
        const struct session *session = CONTAINER_OF(node, struct session, node);
        tries++;
        if (sandbox_is(session) && is_signed_by(claim, session))
            return session;
    }
    *err = no_signer;
    return NULL;
}

bool signature_admit(struct request *request, struct error *err)
{
    struct claim claim = { 0 };
    if (!read_claim(request, &claim, err))
        return false;
    if (claim.expires_s < clock_wall_ms() / 1000)
        return fail(err, ERROR_UNAUTHORIZED, "signature is already expired"); /* E2B's words. */
    const struct session *sandbox = find_signer(&claim, err);
    return sandbox != NULL && access_grant(request, sandbox, err);
}

/* In a cluster, a signed URL is asked after by the name METHOD?QUERY. */
static int64_t find_serial(const char *tenant, const char *name)
{
    struct error err;
    struct claim claim = { 0 };
    struct slice query = slice_of(name);
    struct request asked = { slice_is(slice_split(&query, '?'), "POST") ? "POST" : "GET" };
    bool valid = query_parse(&asked.query, query, &err) && read_claim(&asked, &claim, &err);
    const struct session *sandbox = valid ? find_signer(&claim, &err) : NULL;
    query_drop(&asked.query);
    return sandbox != NULL ? sandbox->serial : err.kind == ERROR_QUOTA ? -1 : 0;
}

const struct directory signature_directory = { "e2b signature", find_serial };

bool signature_divert(struct request *request)
{
    struct error unused;
    struct claim claim = { 0 };
    if (!read_claim(request, &claim, &unused) || claim.expires_s < clock_wall_ms() / 1000)
        return false;
    OWNED_STRING name = xasprintf("%s%s", request->method, strchr(request->target, '?'));
    return cluster_divert_unread(request, &signature_directory, name, &no_signer);
}
