#include "server/e2b/upload_metadata.h"

#include <ctype.h>
#include <linux/limits.h>

#include "server/e2b/files_entry.h"
#include "server/http/headers.h"
#include "server/workspace/attributes.h"

struct reading {
    struct buffer *attributes;
    bool ok;
    struct error *err;
};

static bool is_printable(const char *text)
{
    while (*text >= ' ' && *text <= '~')
        text++;
    return *text == '\0';
}

static bool has_name(struct slice attributes, const char *name)
{
    for (; attributes.length > 0; slice_split(&attributes, '\0'))
        if (slice_is(slice_split(&attributes, '\0'), name))
            return true;
    return false;
}

static bool add(struct buffer *attributes, const char *key, const char *value, struct error *err)
{
    OWNED_STRING name = xasprintf(METADATA_ATTRIBUTE_PREFIX "%s", key);
    for (char *at = name; *at != '\0'; at++)
        *at = (char)tolower((unsigned char)*at);
    if (key[0] == '\0' || strlen(name) > XATTR_NAME_MAX || !is_printable(key) ||
        !is_printable(value))
        return fail(err, ERROR_INVALID_REQUEST,
                    "metadata must be printable ASCII, with keys of 1 to %zu characters",
                    XATTR_NAME_MAX - strlen(METADATA_ATTRIBUTE_PREFIX));
    if (has_name(buffer_slice(attributes), name))
        return fail(err, ERROR_INVALID_REQUEST,
                    "the metadata has the key \"%s\" twice; case does not count", key);
    buffer_append(attributes, name, strlen(name) + 1);
    buffer_append(attributes, value, strlen(value) + 1);
    return attributes->length <= ATTRIBUTES_MAX_BYTES ||
           fail(err, ERROR_INVALID_REQUEST, "the metadata is over %d bytes", ATTRIBUTES_MAX_BYTES);
}

static void on_header(const char *key, const char *value, void *context)
{
    struct reading *reading = context;
    reading->ok = reading->ok && add(reading->attributes, key, value, reading->err);
}

bool upload_read_metadata(const struct request *request, struct buffer *attributes,
                          struct error *err)
{
    struct reading reading = { attributes, true, err };
    headers_with_prefix(request, "X-Metadata-", on_header, &reading);
    return reading.ok;
}
