#include "server/api/rest.h"
#include "server/limits/limits.h"
#include "server/workspace/path.h"

#define LONGEST_LIFETIME_S (365 * 86400.0)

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

    struct link_maker maker = links_maker(request);
    OWNED_BUFFER url = { 0 };
    int64_t expires_s = links_put(&url, &maker, session->id, path, lifetime_s);
    links_drop_maker(&maker);
    trail_note(session, request_actor(request), "link.create",
               json_pack("{s:o, s:o}", "path", fields_repaired_text(path), "expires_at",
                         fields_time(expires_s * 1000)));
    reply_json(request, 201,
               json_pack("{s:o, s:o}", "url", fields_repaired_text(url.data), "expires_at",
                         fields_time(expires_s * 1000)));
}
