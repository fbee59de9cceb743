#include "server/api/links.h"

#include <inttypes.h>

#include "base/clock.h"
#include "server/api/rest.h"
#include "server/http/origin.h"
#include "server/limits.h"
#include "server/store/keys.h"
#include "server/workspace/path.h"

#define LONGEST_LIFETIME_S (365 * 86400.0)

static void put_signed_text(struct buffer *out, const char *session, const char *path,
                            const char *expires)
{
    /* With lengths, so that no other three strings give the same text. */
    buffer_printf(out, "%zu:%s%zu:%s%s", strlen(session), session, strlen(expires), expires, path);
}

int64_t links_expiry_s(double lifetime_s)
{
    return (clock_wall_ms() + seconds_to_ms(lifetime_s) + 999) / 1000;
}

void links_format(struct buffer *out, const char *base_url, const char *session, const char *path,
                  int64_t expires_s)
{
    char signature[SIGNATURE_DIGITS + 1];
    OWNED_STRING expires = xasprintf("%" PRId64, expires_s);
    OWNED_BUFFER text = { 0 };
    put_signed_text(&text, session, path, expires);
    keys_sign(buffer_slice(&text), signature);

    buffer_printf(out, "%s/v1/sessions/%s/download/", base_url, session);
    url_encode(out, slice_of(path), "/");
    buffer_printf(out, "?expires=%s&signature=%s", expires, signature);
}

bool links_check(const struct request *request, struct error *err)
{
    const char *expires = query_get(&request->query, "expires");
    const char *signature = query_get(&request->query, "signature");
    if (expires == NULL || signature == NULL)
        return fail(err, ERROR_LINK_INVALID,
                    "the link lacks `expires` or `signature`; in a shell, put it in quotes");

    OWNED_BUFFER text = { 0 };
    put_signed_text(&text, request->id, request->file_path, expires);
    if (!keys_verify(buffer_slice(&text), signature))
        return fail(err, ERROR_LINK_INVALID,
                    "the link is not one that this server made; use it exactly as it was given");
    return clock_wall_ms() / 1000 < strtoll(expires, NULL, 10) ||
           fail(err, ERROR_LINK_EXPIRED,
                "the link has expired; ask for a new one, or download the file with a key");
}

void links_create(struct request *request, struct session *session)
{
    struct error err;
    const struct fields fields = { request->json, "", &err };
    const char *written = "";
    double lifetime_s = limits.link_lifetime_s;
    OWNED_STRING path = NULL;
    if (!fields_only(&fields, "path expires_in_s") || !fields_text(&fields, "path", &written) ||
        !fields_number(&fields, "expires_in_s", 1, LONGEST_LIFETIME_S, &lifetime_s) ||
        !path_normalize(slice_of(written), &path, &err)) {
        reply_error(request, &err);
        return;
    }
    if (path[0] == '\0') {
        reply_failure(request, ERROR_INVALID_REQUEST, "`path` must name a file in the workspace");
        return;
    }

    int64_t expires_s = links_expiry_s(lifetime_s);
    OWNED_STRING base_url = origin_base_url(request_header(request, "Host"));
    OWNED_BUFFER url = { 0 };
    links_format(&url, base_url, session->id, path, expires_s);
    reply_json(request, 201,
               json_pack("{s:o, s:o}", "url", fields_repaired_text(url.data), "expires_at",
                         fields_time(expires_s * 1000)));
}
