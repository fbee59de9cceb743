#include "server/workspace/path.h"
#include "server/workspace/resolve.h"
#include "tests/fuzz/fuzz.h"

static void clean(struct slice input)
{
    struct error err;
    OWNED_STRING written = xstrndup(input.data, input.length);
    OWNED_STRING path = NULL;
    if (!resolve_clean(written, &path, &err)) {
        require(err.kind == ERROR_INVALID_PATH && path == NULL);
        return;
    }
    OWNED_STRING framed = xasprintf("%s/", path);
    require(path[0] == '/' && strstr(framed, "//") == NULL);
    require(strstr(framed, "/../") == NULL && strstr(framed, "/./") == NULL);

    OWNED_STRING again = NULL;
    require(resolve_clean(path, &again, &err) && strcmp(again, path) == 0);
}

static void fuzz(struct slice input)
{
    struct error err;
    limits.max_path_depth = 8;
    limits.max_path_bytes = 300;
    clean(input);
    OWNED_STRING path = NULL;
    if (!path_normalize(input, &path, &err)) {
        require(err.kind == ERROR_INVALID_PATH && path == NULL);
        return;
    }
    OWNED_STRING framed = xasprintf("/%s/", path);
    require(strstr(framed, "/../") == NULL && strstr(framed, "/./") == NULL);
    require(path[0] == '\0' || strstr(framed, "//") == NULL);
    require(strlen(path) <= (size_t)limits.max_path_bytes && !slice_has(input, '\0'));
    require(strchr(path_name(path), '/') == NULL && strchr(path_mime_type(path), '/') != NULL);

    OWNED_STRING again = NULL;
    require(path_normalize(slice_of(path), &again, &err) && strcmp(again, path) == 0);
}
