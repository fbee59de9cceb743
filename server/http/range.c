#include "server/http/range.h"

#include <nettle/sha2.h>
#include <strings.h>
#include <sys/param.h>

#include "base/hex.h"

/* With the change time, which a cell cannot set back. Hashed, to keep the host's inodes private. */
static void make_etag(const struct stat *file, char *out)
{
    const int64_t facts[] = { (int64_t)file->st_ino, file->st_size,        file->st_mtim.tv_sec,
                              file->st_mtim.tv_nsec, file->st_ctim.tv_sec, file->st_ctim.tv_nsec };
    uint8_t digest[SHA256_DIGEST_SIZE];
    struct sha256_ctx hash;
    sha256_init(&hash);
    sha256_update(&hash, sizeof facts, (const uint8_t *)facts);
    sha256_digest(&hash, sizeof digest, digest);
    hex_encode(stpcpy(out, "\""), digest, 10);
    strcpy(out + strlen(out), "\"");
}

/* -1 if there are no digits. One that is too large becomes INT64_MAX. */
static int64_t take_number(const char **text)
{
    size_t digits = strspn(*text, "0123456789");
    int64_t number = digits > 0 ? strtoll(*text, NULL, 10) : -1;
    *text += digits;
    return number;
}

static void narrow(struct range *range, const char *text)
{
    static const char unit[] = "bytes=";
    if (strncasecmp(text, unit, strlen(unit)) != 0)
        return;
    text += strlen(unit);
    int64_t first = take_number(&text);
    if (*text++ != '-')
        return;
    int64_t last = take_number(&text);
    if (text[strspn(text, " \t")] != '\0' || (last < 0 ? first < 0 : last < first))
        return;

    int64_t size = range->length;
    if (first < 0 && last > 0 && size == 0)
        return; /* It can be satisfied, but no Content-Range can say so. */
    int64_t end = first < 0 || last < 0 || last >= size ? size : last + 1;
    if (first < 0)
        first = MAX(size - last, 0);
    range->status = first < size ? 206 : 416;
    if (first < size) {
        range->first = first;
        range->length = end - first;
    }
}

struct range range_choose(const struct request *request, const struct stat *file)
{
    struct range range = { .status = 200, .length = file->st_size };
    make_etag(file, range.etag);
    const char *known = request_header(request, "If-None-Match");
    const char *wanted = request_header(request, "Range");
    const char *begun = request_header(request, "If-Range");
    if (known != NULL && (strcmp(known, "*") == 0 || strstr(known, range.etag) != NULL))
        range.status = 304;
    else if (wanted != NULL && strcmp(request->method, "GET") == 0 &&
             (begun == NULL || strcmp(begun, range.etag) == 0))
        narrow(&range, wanted);
    return range;
}
