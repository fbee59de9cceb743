#include "base/url.h"
#include "tests/fuzz/fuzz.h"

static void check_round_trip(struct slice text)
{
    struct error err;
    OWNED_BUFFER encoded = { 0 };
    url_encode(&encoded, text, "/");
    require(strpbrk(buffer_slice(&encoded).data, " \"#&+=?\r\n") == NULL);
    OWNED_STRING decoded = url_decode(buffer_slice(&encoded), true, &err);
    require(slice_has(text, '\0') ? decoded == NULL : decoded != NULL && slice_is(text, decoded));
}

static void check_query(struct slice text)
{
    struct error err;
    __attribute__((cleanup(query_drop))) struct query query;
    if (!query_parse(&query, text, &err)) {
        require(err.kind == ERROR_INVALID_REQUEST);
        return;
    }
    OWNED_BUFFER rewritten = { 0 };
    for (size_t i = 0; i < query.count; i++) {
        url_encode(&rewritten, slice_of(query.parameters[i].name), "");
        buffer_puts(&rewritten, "=");
        url_encode(&rewritten, slice_of(query.parameters[i].value), "");
        buffer_puts(&rewritten, "&");
    }
    __attribute__((cleanup(query_drop))) struct query again;
    require(query_parse(&again, buffer_slice(&rewritten), &err) && again.count == query.count);
    for (size_t i = 0; i < query.count; i++) {
        const char *value = query_get(&again, query.parameters[i].name);
        require(value != NULL && strcmp(value, query.parameters[i].value) == 0);
    }
}

static void fuzz(struct slice input)
{
    check_round_trip(input);
    check_query(input);
}
