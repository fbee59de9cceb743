#include "base/url.h"

#include <ctype.h>

#include "base/hex.h"

enum { MAX_PARAMETERS = 128 };

char *url_decode(struct slice text, bool plus_is_space, struct error *err)
{
    OWNED_BUFFER out = { 0 };
    for (size_t i = 0; i < text.length; i++) {
        int byte = plus_is_space && text.data[i] == '+' ? ' ' : (unsigned char)text.data[i];
        if (byte == '%') {
            int high = i + 2 < text.length ? hex_value(text.data[i + 1]) : -1;
            int low = high >= 0 ? hex_value(text.data[i + 2]) : -1;
            if (low < 0) {
                error_set(err, ERROR_INVALID_REQUEST,
                          "a %% in the URL is not followed by two hex digits; write a literal one "
                          "as %%25");
                return NULL;
            }
            byte = high << 4 | low;
            i += 2;
        }
        if (byte == 0) {
            error_set(err, ERROR_INVALID_REQUEST, "the URL holds a NUL character (%%00)");
            return NULL;
        }
        buffer_append(&out, &(char){ (char)byte }, 1);
    }
    return buffer_take(&out);
}

void url_encode(struct buffer *out, struct slice text, const char *spared)
{
    for (size_t i = 0; i < text.length; i++) {
        char byte = text.data[i];
        if (isalnum((unsigned char)byte) || slice_has(slice_of("-._~"), byte) ||
            slice_has(slice_of(spared), byte))
            buffer_append(out, &byte, 1);
        else
            buffer_printf(out, "%%%02X", (unsigned char)byte);
    }
}

bool query_parse(struct query *query, struct slice text, struct error *err)
{
    *query = (struct query){ 0 };
    while (text.length > 0) {
        struct slice pair = slice_split(&text, '&');
        if (pair.length == 0)
            continue;
        OWNED_STRING name = url_decode(slice_split(&pair, '='), true, err);
        OWNED_STRING value = name != NULL ? url_decode(pair, true, err) : NULL;
        if (value == NULL)
            return false;
        if (query_get(query, name) != NULL)
            return fail(err, ERROR_INVALID_REQUEST, "the parameter `%.100s` is given twice", name);
        if (query->count == MAX_PARAMETERS)
            return fail(err, ERROR_INVALID_REQUEST, "the URL has more than %d parameters",
                        MAX_PARAMETERS);
        query->parameters =
            xreallocarray(query->parameters, query->count + 1, sizeof *query->parameters);
        query->parameters[query->count++] =
            (struct parameter){ string_take(&name), string_take(&value) };
    }
    return true;
}

void query_drop(struct query *query)
{
    for (size_t i = 0; i < query->count; i++) {
        free(query->parameters[i].name);
        free(query->parameters[i].value);
    }
    free(query->parameters);
    *query = (struct query){ 0 };
}

const char *query_get(const struct query *query, const char *name)
{
    for (size_t i = 0; i < query->count; i++)
        if (strcmp(query->parameters[i].name, name) == 0)
            return query->parameters[i].value;
    return NULL;
}

static size_t span(struct slice text, int (*in_class)(int), const char *also)
{
    size_t length = 0;
    while (length < text.length && (in_class((unsigned char)text.data[length]) ||
                                    slice_has(slice_of(also), text.data[length])))
        length++;
    return length;
}

bool url_host_name(struct slice authority, struct slice *name)
{
    bool bracketed = authority.length > 0 && authority.data[0] == '[';
    struct slice rest = slice_from(authority, bracketed);
    *name = (struct slice){ rest.data,
                            bracketed ? span(rest, isxdigit, ":.") : span(rest, isalnum, "-._") };
    rest = slice_from(rest, name->length);
    if (bracketed && (rest.length == 0 || rest.data[0] != ']'))
        return false;
    rest = slice_from(rest, bracketed);
    return name->length > 0 &&
           (rest.length == 0 || (rest.data[0] == ':' && rest.length <= 6 &&
                                 span(slice_from(rest, 1), isdigit, "") == rest.length - 1));
}
