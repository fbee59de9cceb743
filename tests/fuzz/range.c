/* Lines: a file's size, then the headers Range, If-Range and If-None-Match, if any. */
#include <inttypes.h>

#include "server/http/range.h"
#include "tests/fuzz/fuzz.h"

static const char *const names[] = { "Range", "If-Range", "If-None-Match" };
static const char *values[LENGTH(names)];

const char *__wrap_request_header(const struct request *request, const char *name);

const char *__wrap_request_header(const struct request *request, const char *name)
{
    for (size_t i = 0; i < LENGTH(names); i++)
        if (strcmp(name, names[i]) == 0)
            return values[i];
    return NULL;
}

static void fuzz(struct slice input)
{
    static const struct request request = { .method = "GET" };
    OWNED_STRING text = xstrndup(input.data, input.length);
    char *rest = text;
    const struct stat file = { .st_size = strtoll(strsep(&rest, "\n"), NULL, 10) & INT64_MAX };
    for (size_t i = 0; i < LENGTH(names); i++)
        values[i] = strsep(&rest, "\n");

    struct range range = range_choose(&request, &file);
    if (range.status != 206) {
        require(range.status == 200 || range.status == 304 || range.status == 416);
        require(range.first == 0 && range.length == file.st_size);
        return;
    }
    require(range.first >= 0 && range.length > 0 && range.length <= file.st_size - range.first);

    /* Asking outright for what was granted gives the same. */
    OWNED_STRING plain =
        xasprintf("bytes=%" PRId64 "-%" PRId64, range.first, range.first + range.length - 1);
    values[0] = plain;
    struct range again = range_choose(&request, &file);
    require(again.status == 206 && again.first == range.first && again.length == range.length);
}
