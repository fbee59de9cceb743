/* A line of Content-Type, then a form. How the form is split on its way must not matter. */
#include <sys/param.h>

#include "server/http/multipart.h"
#include "tests/fuzz/fuzz.h"

/* True if the form is whole. */
static bool retell(struct multipart *form, struct slice body, size_t stride, struct buffer *told)
{
    struct error err;
    struct slice input = { body.data, 0 }, data;
    bool in_part = false;
    for (enum multipart_step step = MULTIPART_MORE; step != MULTIPART_MORE || body.length > 0;) {
        size_t more = step == MULTIPART_MORE ? MIN(stride, body.length) : 0;
        input.length += more;
        body = slice_from(body, more);
        step = multipart_read(form, &input, &data, &err);
        if (step == MULTIPART_FAILED)
            return false;
        if (step == MULTIPART_MORE) {
            require(input.length <= MULTIPART_MAX_FRAMING_BYTES);
            continue;
        }
        require(in_part == (step != MULTIPART_BEGIN));
        in_part = step != MULTIPART_END;
        if (step == MULTIPART_DATA)
            buffer_add(told, data);
        else
            buffer_printf(told, "|%s|%s|", form->name,
                          form->filename != NULL ? form->filename : "");
    }
    bool whole = multipart_check_whole(form, &err);
    require(!whole || !in_part);
    return whole;
}

static void fuzz(struct slice input)
{
    struct slice line = slice_split(&input, '\n');
    OWNED_STRING type = xstrndup(line.data, line.length);
    OWNED_BUFFER at_once = { 0 };
    OWNED_BUFFER in_pieces = { 0 };
    struct multipart first = { 0 }, second = { 0 };
    struct error err;
    if (multipart_init(&first, type, &err) && multipart_init(&second, type, &err)) {
        bool whole = retell(&first, input, SIZE_MAX, &at_once);
        require(whole == retell(&second, input, 1 + input.length % 13, &in_pieces));
        require(slice_equal(buffer_slice(&at_once), buffer_slice(&in_pieces)));
    }
    multipart_drop(&first);
    multipart_drop(&second);
}
