#include "server/routing/links.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "server/http/origin.h"
#include "server/limits/limits.h"
#include "server/routing/router.h"
#include "server/store/keys.h"

static void put_signed_text(struct buffer *out, const char *session, const char *path,
                            const char *expires, const char *key_id)
{
    /* With lengths, so that no other strings give the same text. */
    if (key_id != NULL)
        buffer_printf(out, "link by %zu:%s", strlen(key_id), key_id);
    buffer_printf(out, "%zu:%s%zu:%s%s", strlen(session), session, strlen(expires), expires, path);
}

int64_t links_expiry_s(double lifetime_s)
{
    return (clock_wall_ms() + seconds_to_ms(lifetime_s) + 999) / 1000;
}

struct link_maker links_maker(const struct request *request)
{
    struct link_maker maker = { .base_url = origin_base_url(request_header(request, "Host")),
                                .permit = request->permit };
    if (request->permit.narrow)
        memcpy(maker.key_id, request->key_id, sizeof maker.key_id);
    return maker;
}

void links_drop_maker(struct link_maker *maker)
{
    free(string_take(&maker->base_url));
}

int64_t links_put(struct buffer *out, const struct link_maker *maker, const char *session,
                  const char *path, double lifetime_s)
{
    const char *key_id = maker->permit.narrow ? maker->key_id : NULL;
    int64_t expires_s = links_expiry_s(lifetime_s);
    if (key_id != NULL)
        expires_s = MIN(expires_s, maker->permit.expires_ms / 1000);

    char signature[SIGNATURE_DIGITS + 1];
    OWNED_STRING expires = xasprintf("%" PRId64, expires_s);
    OWNED_BUFFER text = { 0 };
    put_signed_text(&text, session, path, expires, key_id);
    keys_sign(buffer_slice(&text), signature);

    buffer_printf(out, "%s/v1/sessions/%s/download/", maker->base_url, session);
    url_encode(out, slice_of(path), "/");
    buffer_printf(out, "?expires=%s", expires);
    if (key_id != NULL)
        buffer_printf(out, "&key_id=%s", key_id);
    buffer_printf(out, "&signature=%s", signature);
    return expires_s;
}

bool links_format(struct buffer *out, const struct link_maker *maker, const char *session,
                  const char *path)
{
    if (!permit_allows(&maker->permit, MAY_DOWNLOAD))
        return false;
    links_put(out, maker, session, path, limits.link_lifetime_s);
    return true;
}

static bool admit_maker(struct request *request, const char *key_id, struct error *err)
{
    struct key key;
    if (keys_find(key_id, &key, err)) {
        router_admit_holder(request, &key);
        return true;
    }
    return err->kind == ERROR_UNAUTHORIZED &&
           fail(err, ERROR_LINK_EXPIRED, "the link has ended with the key that made it");
}

bool links_admit(struct request *request, struct error *err)
{
    const char *expires = query_get(&request->query, "expires");
    const char *key_id = query_get(&request->query, "key_id");
    const char *signature = query_get(&request->query, "signature");
    if (expires == NULL || signature == NULL)
        return fail(err, ERROR_LINK_INVALID,
                    "the link lacks `expires` or `signature`; in a shell, put it in quotes");

    OWNED_BUFFER text = { 0 };
    put_signed_text(&text, request->id, request->file_path, expires, key_id);
    if (!keys_verify(buffer_slice(&text), signature))
        return fail(err, ERROR_LINK_INVALID,
                    "the link is not one that this server made; use it exactly as it was given");
    if (clock_wall_ms() / 1000 >= strtoll(expires, NULL, 10))
        return fail(err, ERROR_LINK_EXPIRED,
                    "the link has expired; ask for a new one, or download the file with a key");
    return key_id == NULL || admit_maker(request, key_id, err);
}
