#include "server/egress/service_path.h"

#include <ctype.h>

#include "base/url.h"
#include "base/utf8.h"

/* Not TRACE, which echoes the request, nor CONNECT. */
#define METHODS "GET HEAD POST PUT PATCH DELETE OPTIONS"

/* What a server may take for structure: some decode twice, and some fold Unicode into ASCII. */
static const char *const structure[] = {
    "/",      "\\",     ";",      "%",      "?",      "#",      "\u037e", "\u2024",
    "\u2025", "\u2215", "\ufe30", "\ufe52", "\ufe68", "\uff0e", "\uff0f", "\uff3c",
};

static bool is_plain(const char *decoded)
{
    for (size_t i = 0; i < LENGTH(structure); i++)
        if (strstr(decoded, structure[i]) != NULL)
            return false;
    for (const char *at = decoded; *at != '\0'; at++)
        if (iscntrl((unsigned char)*at))
            return false;
    return decoded[strspn(decoded, ". ")] != '\0' && utf8_valid(slice_of(decoded));
}

/* An escape of a reserved character stays one, since a server may tell the two apart. */
static bool add_part(struct buffer *out, struct slice part, struct error *err)
{
    OWNED_STRING decoded = url_decode(part, false, err);
    if (decoded == NULL || !is_plain(decoded))
        return false;
    for (size_t from = 0, at = 0; from < part.length; at++) {
        bool escaped = part.data[from] == '%';
        if (escaped && decoded[at] == '.')
            return false;
        url_encode(out, (struct slice){ &decoded[at], 1 }, escaped ? "" : "!$&'()*+,=:@");
        from += escaped ? strlen("%XX") : 1;
    }
    return true;
}

bool service_path_normalise(struct buffer *out, struct slice path, struct error *err)
{
    bool ends_in_slash = path.length > 0 && path.data[path.length - 1] == '/';
    slice_split(&path, '/');
    while (path.length > 0) {
        buffer_puts(out, "/");
        if (!add_part(out, slice_split(&path, '/'), err))
            return fail(err, ERROR_INVALID_REQUEST,
                        "the path could be read in two ways. It must be UTF-8, with no empty part, "
                        "no part of only dots, no escaped dot or slash, and none of \\ ; %% ? #");
    }
    if (ends_in_slash)
        buffer_puts(out, "/");
    return true;
}

/* Leaves the methods with only spaces between them. */
static bool parse_rule(const char *rule, struct buffer *methods, struct buffer *pattern,
                       struct error *err)
{
    for (; *rule != '\0' && *rule != '/'; rule++)
        buffer_append(methods, *rule == ',' || *rule == '\t' ? " " : rule, 1);
    if (*rule == '\0' || methods->length == 0 || strpbrk(rule, " \t") != NULL)
        return fail(err, ERROR_INVALID_REQUEST,
                    "expected methods and one path, as in `GET HEAD /models/*`");
    return service_path_normalise(pattern, slice_of(rule), err);
}

bool service_path_check_rule(const char *rule, struct error *err)
{
    OWNED_BUFFER methods = { 0 };
    OWNED_BUFFER pattern = { 0 };
    if (!parse_rule(rule, &methods, &pattern, err))
        return false;
    for (struct slice rest = buffer_slice(&methods); rest.length > 0;) {
        struct slice method = slice_split(&rest, ' ');
        if (method.length > 0 && !slice_has_word(slice_of(METHODS), ' ', method))
            return fail(err, ERROR_INVALID_REQUEST, "a method is one of " METHODS);
    }
    for (struct slice rest = buffer_slice(&pattern); rest.length > 0;) {
        bool is_last = !slice_has(rest, '/');
        struct slice part = slice_split(&rest, '/');
        if (slice_has(part, '*') && !slice_is(part, "*") && !(slice_is(part, "**") && is_last))
            return fail(err, ERROR_INVALID_REQUEST,
                        "* must be a whole part of the path, and ** its last");
    }
    return true;
}

/* Takes the next part, with the slash before it, off *rest. */
static struct slice take_part(struct slice *rest)
{
    struct slice part = { rest->data, rest->length > 0 };
    while (part.length < rest->length && part.data[part.length] != '/')
        part.length++;
    *rest = slice_from(*rest, part.length);
    return part;
}

static bool matches(struct slice pattern, struct slice path)
{
    while (pattern.length > 0) {
        struct slice wanted = take_part(&pattern);
        struct slice part = take_part(&path);
        if (slice_is(wanted, "/**"))
            return true;
        if (slice_is(wanted, "/*") ? part.length <= 1 : !slice_equal(wanted, part))
            return false;
    }
    return path.length == 0;
}

bool service_path_allowed(const char *rule, struct slice method, struct slice path)
{
    OWNED_BUFFER methods = { 0 };
    OWNED_BUFFER pattern = { 0 };
    struct error unused;
    return parse_rule(rule, &methods, &pattern, &unused) &&
           slice_has_word(buffer_slice(&methods), ' ', method) &&
           matches(buffer_slice(&pattern), path.length > 0 ? path : slice_of("/"));
}
