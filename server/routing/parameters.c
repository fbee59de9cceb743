/* Reading the parameters of a query. */
#include <inttypes.h>

#include "server/routing/router.h"
#include "server/workspace/path.h"

bool parameter_flag(const struct request *request, const char *name, bool *out, struct error *err)
{
    const char *text = query_get(&request->query, name);
    if (text == NULL)
        return true;
    *out = strcasecmp(text, "true") == 0 || strcmp(text, "1") == 0;
    return *out || strcasecmp(text, "false") == 0 || strcmp(text, "0") == 0 ||
           fail(err, ERROR_INVALID_REQUEST, "`%s` must be true or false", name);
}

bool parameter_whole(const struct request *request, const char *name, int64_t least, int64_t most,
                     int64_t *out, struct error *err)
{
    const char *text = query_get(&request->query, name);
    if (text == NULL)
        return true;
    char *end;
    *out = strtoll(text, &end, 10);
    return (end != text && *end == '\0' && *out >= least && *out <= most) ||
           fail(err, ERROR_INVALID_REQUEST,
                "`%s` must be a whole number from %" PRId64 " to %" PRId64, name, least, most);
}

bool parameter_path(struct request *request, struct error *err)
{
    const char *written = query_get(&request->query, "path");
    return path_normalize(slice_of(written != NULL ? written : ""), &request->file_path, err);
}
