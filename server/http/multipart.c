#include "server/http/multipart.h"

#include <strings.h>
#include <sys/param.h>

#include "base/hex.h"
#include "base/url.h"

enum { MAX_BOUNDARY_BYTES = 70, CRLF_BYTES = 2, DASHES_BYTES = 2 };

static struct slice trimmed(struct slice text)
{
    while (text.length > 0 && slice_has(slice_of(" \t"), text.data[0]))
        text = slice_from(text, 1);
    while (text.length > 0 && slice_has(slice_of(" \t\r"), text.data[text.length - 1]))
        text.length--;
    return text;
}

/* Parameters of a header */

/*
 * Takes a quoted string off *rest. Some clients escape with a backslash, and others send one as it
 * is, so it escapes only a backslash, or a quote that is not the header's last byte.
 */
static char *take_quoted(struct slice *rest)
{
    OWNED_BUFFER value = { 0 };
    size_t at = 1;
    for (; at < rest->length && rest->data[at] != '"'; at++) {
        struct slice ahead = slice_from(*rest, at);
        at += slice_starts_with(ahead, "\\\\") ||
              (slice_starts_with(ahead, "\\\"") && ahead.length > 2);
        buffer_append(&value, &rest->data[at], 1);
    }
    *rest = slice_from(*rest, at);
    slice_split(rest, ';');
    return buffer_take(&value);
}

/* For the caller to free, or NULL. */
static char *find_parameter(struct slice header, const char *wanted)
{
    slice_split(&header, ';');
    while (header.length > 0) {
        bool found = slice_is_word(trimmed(slice_split(&header, '=')), wanted);
        OWNED_STRING value = NULL;
        header = trimmed(header);
        if (slice_starts_with(header, "\"")) {
            value = take_quoted(&header);
        } else {
            struct slice token = trimmed(slice_split(&header, ';'));
            value = xstrndup(token.data, token.length);
        }
        if (found)
            return string_take(&value);
    }
    return NULL;
}

/* The three characters that browsers escape in a name. They leave a percent sign as it is. */
static void unescape(char *name)
{
    char *out = name;
    for (const char *at = name; *at != '\0'; at++) {
        if (strncmp(at, "%22", 3) == 0 || strncmp(at, "%0A", 3) == 0 ||
            strncmp(at, "%0D", 3) == 0) {
            *out++ = (char)(hex_value(at[1]) << 4 | hex_value(at[2]));
            at += 2;
        } else {
            *out++ = *at;
        }
    }
    *out = '\0';
}

static bool read_disposition(struct multipart *form, struct slice header, struct error *err)
{
    static const char utf8[] = "UTF-8''";
    form->name = find_parameter(header, "name");
    OWNED_STRING extended = find_parameter(header, "filename*");
    if (extended != NULL && strncasecmp(extended, utf8, strlen(utf8)) == 0) {
        form->filename = url_decode(slice_of(extended + strlen(utf8)), false, err);
        return form->filename != NULL || fail_within(err, "a part's `filename*` is malformed");
    }
    form->filename = find_parameter(header, "filename");
    if (form->filename != NULL)
        unescape(form->filename);
    return true;
}

static void forget_part(struct multipart *form)
{
    free(string_take(&form->name));
    free(string_take(&form->filename));
}

static bool read_headers(struct multipart *form, struct slice lines, struct error *err)
{
    forget_part(form);
    if (slice_has(lines, '\0'))
        return fail(err, ERROR_INVALID_REQUEST, "a part's headers hold a NUL character");
    if (trimmed(slice_split(&lines, '\n')).length > 0)
        return fail(err, ERROR_INVALID_REQUEST, "a boundary of the form has text after it");
    for (bool seen = false; lines.length > 0;) {
        struct slice value = slice_split(&lines, '\n');
        struct slice name = slice_split(&value, ':');
        value = trimmed(value);
        if (slice_is_word(name, "Content-Transfer-Encoding") && !slice_is_word(value, "binary") &&
            !slice_is_word(value, "8bit") && !slice_is_word(value, "7bit"))
            return fail(err, ERROR_INVALID_REQUEST,
                        "a part has a Content-Transfer-Encoding; send its bytes as they are");
        if (!slice_is_word(name, "Content-Disposition"))
            continue;
        if (seen)
            return fail(err, ERROR_INVALID_REQUEST, "a part has two Content-Disposition headers");
        if (!read_disposition(form, value, err))
            return false;
        seen = true;
    }
    return form->name != NULL ||
           fail(err, ERROR_INVALID_REQUEST, "a part has no Content-Disposition with a `name`");
}

/* The body */

/* With the bytes after it, which tell it from data that only begins like it. */
static size_t delimiter_span(const char *delimiter)
{
    return strlen(delimiter) + DASHES_BYTES;
}

static bool at_delimiter(struct slice text, const char *delimiter)
{
    if (text.length < delimiter_span(delimiter) || !slice_starts_with(text, delimiter))
        return false;
    struct slice after = slice_from(text, strlen(delimiter));
    return slice_starts_with(after, "--") || slice_has(slice_of("\r \t"), after.data[0]);
}

/* How many bytes are certain to come before the next delimiter. */
static size_t before_delimiter(struct slice text, const char *delimiter)
{
    size_t length = strlen(delimiter);
    for (const char *at = text.data, *end = text.data + text.length;
         (at = memmem(at, (size_t)(end - at), delimiter, length)) != NULL; at++)
        if (at_delimiter((struct slice){ at, (size_t)(end - at) }, delimiter))
            return (size_t)(at - text.data);
    return text.length - MIN(text.length, delimiter_span(delimiter) - 1);
}

static void pass_delimiter(struct multipart *form, struct slice *input, size_t length)
{
    *input = slice_from(*input, length);
    form->phase = slice_starts_with(*input, "--") ? MULTIPART_AT_END : MULTIPART_AT_HEADERS;
}

static struct slice framing_in(struct slice input)
{
    return (struct slice){ input.data, MIN(input.length, MULTIPART_MAX_FRAMING_BYTES) };
}

static enum multipart_step want_more(size_t framing_bytes, const char *problem, struct error *err)
{
    if (framing_bytes <= MULTIPART_MAX_FRAMING_BYTES)
        return MULTIPART_MORE;
    error_set(err, ERROR_INVALID_REQUEST, "%s", problem);
    return MULTIPART_FAILED;
}

/* The first delimiter needs no line end before it. */
static bool pass_preamble(struct multipart *form, struct slice *input)
{
    const char *bare = form->delimiter + CRLF_BYTES;
    struct slice framing = framing_in(*input);
    size_t preamble = before_delimiter(framing, form->delimiter);
    if (at_delimiter(framing, bare))
        pass_delimiter(form, input, strlen(bare));
    else if (at_delimiter(slice_from(framing, preamble), form->delimiter))
        pass_delimiter(form, input, preamble + strlen(form->delimiter));
    return form->phase != MULTIPART_AT_START;
}

static enum multipart_step begin_part(struct multipart *form, struct slice *input,
                                      struct error *err)
{
    static const char blank_line[] = "\r\n\r\n";
    const char *end =
        memmem(input->data, framing_in(*input).length, blank_line, strlen(blank_line));
    if (end == NULL)
        return want_more(input->length, "a part's headers are too long", err);
    struct slice lines = { input->data, (size_t)(end - input->data) };
    *input = slice_from(*input, lines.length + strlen(blank_line));
    form->phase = MULTIPART_IN_PART;
    return read_headers(form, lines, err) ? MULTIPART_BEGIN : MULTIPART_FAILED;
}

static enum multipart_step continue_part(struct multipart *form, struct slice *input,
                                         struct slice *data)
{
    if (at_delimiter(*input, form->delimiter)) {
        pass_delimiter(form, input, strlen(form->delimiter));
        return MULTIPART_END;
    }
    *data = (struct slice){ input->data, before_delimiter(*input, form->delimiter) };
    *input = slice_from(*input, data->length);
    return data->length > 0 ? MULTIPART_DATA : MULTIPART_MORE;
}

enum multipart_step multipart_read(struct multipart *form, struct slice *input, struct slice *data,
                                   struct error *err)
{
    if (form->phase == MULTIPART_AT_START && !pass_preamble(form, input))
        return want_more(input->length, "the form does not begin with its boundary", err);
    if (form->phase == MULTIPART_AT_HEADERS)
        return begin_part(form, input, err);
    if (form->phase == MULTIPART_IN_PART)
        return continue_part(form, input, data);
    form->trailing_bytes += input->length;
    *input = slice_from(*input, input->length);
    return want_more(form->trailing_bytes, "the body goes on after the form's last boundary", err);
}

bool multipart_check_whole(const struct multipart *form, struct error *err)
{
    if (form->phase == MULTIPART_AT_START)
        return fail(err, ERROR_INVALID_REQUEST,
                    "the form lacks the boundary that Content-Type names, on a line that ends in "
                    "CRLF");
    return form->phase == MULTIPART_AT_END ||
           fail(err, ERROR_INVALID_REQUEST, "the form is cut off before its last boundary");
}

bool multipart_is_form(const char *content_type)
{
    struct slice rest = slice_of(content_type != NULL ? content_type : "");
    return slice_is_word(trimmed(slice_split(&rest, ';')), "multipart/form-data");
}

bool multipart_init(struct multipart *form, const char *content_type, struct error *err)
{
    *form = (struct multipart){ 0 };
    OWNED_STRING boundary = find_parameter(slice_of(content_type), "boundary");
    if (boundary == NULL || boundary[0] == '\0' || strlen(boundary) > MAX_BOUNDARY_BYTES ||
        strpbrk(boundary, "\r\n") != NULL)
        return fail(err, ERROR_INVALID_REQUEST,
                    "a form's Content-Type needs a `boundary` of 1 to %d characters",
                    MAX_BOUNDARY_BYTES);
    form->delimiter = xasprintf("\r\n--%s", boundary);
    return true;
}

void multipart_drop(struct multipart *form)
{
    forget_part(form);
    free(string_take(&form->delimiter));
}
