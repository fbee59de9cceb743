#include "server/backup/format.h"

#include "base/hex.h"
#include "server/store/records.h"
#include "server/store/state.h"

const char *const format_kept[] = {
    STATE_SESSIONS, STATE_ADMIN_KEY, STATE_HISTORY, STATE_AUDIT, STATE_DATABASE, NULL,
};

void format_seal(struct sha256_ctx *hash, char out[SEAL_BYTES])
{
    uint8_t digest[SHA256_DIGEST_SIZE];
    sha256_digest(hash, sizeof digest, digest);
    memset(out, 0, SEAL_BYTES);
    hex_encode(out, digest, sizeof digest);
}

static bool is_plain(struct slice path)
{
    if (path.length == 0 || path.data[path.length - 1] == '/')
        return false;
    while (path.length > 0) {
        struct slice part = slice_split(&path, '/');
        if (part.length == 0 || slice_is(part, ".") || slice_is(part, ".."))
            return false;
    }
    return true;
}

static enum place place_in_session(struct slice rest)
{
    struct slice part = slice_split(&rest, '/');
    if (slice_is(part, "home") || slice_is(part, "tmp"))
        return rest.length > 0 ? PLACE_WORKSPACE : PLACE_FOLDER;
    if (slice_is(part, "saves") || slice_is(part, "packages"))
        return rest.length > 0 ? PLACE_SHARED : PLACE_FOLDER;
    return slice_is(part, "document") && rest.length == 0 ? PLACE_SHARED : PLACE_NONE;
}

enum place format_place(const char *path)
{
    struct slice rest = slice_of(path);
    if (!is_plain(rest))
        return PLACE_NONE;
    if (!slice_is(slice_split(&rest, '/'), STATE_SESSIONS)) {
        for (const char *const *name = format_kept; *name != NULL; name++)
            if (strcmp(path, *name) == 0)
                return PLACE_FILE;
        return PLACE_NONE;
    }
    struct slice folder = slice_split(&rest, '/');
    OWNED_STRING id = xstrndup(folder.data, folder.length);
    if (id[0] != '\0' && !hex_is_id(id, RECORD_ID_DIGITS))
        return PLACE_NONE;
    return rest.length > 0 ? place_in_session(rest) : PLACE_FOLDER;
}
