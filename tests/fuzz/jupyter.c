/* A byte that says whether it is binary, and then a message from a Jupyter client. */
#include "server/json/text.h"
#include "server/jupyter/message.h"
#include "tests/fuzz/fuzz.h"

static void require_json(const struct message *message)
{
    struct error err;
    require(
        jtext_check(buffer_slice(&message->text), (struct jtext_bounds){ 1000, SIZE_MAX }, &err));
}

/* Whatever the client sent, what repeats it must be well formed. */
static void answer(const struct incoming *incoming)
{
    struct message *message = message_begin("session", incoming->header, "shell", incoming->type);
    message_put_notice(&message->text, incoming->type);
    message_seal(message);
    require_json(message);

    struct message *notice = message_in_place_of(message, incoming->type);
    require_json(notice);
    message_unref(notice);
    message_unref(message);
}

static void fuzz(struct slice input)
{
    if (input.length == 0)
        return;
    struct error err = { ERROR_INTERNAL, "" };
    struct incoming incoming = { 0 };
    if (incoming_parse(&incoming, slice_from(input, 1), input.data[0] == 'b', &err))
        answer(&incoming);
    else
        require(err.kind != ERROR_INTERNAL && err.message[0] != '\0');
    incoming_drop(&incoming);
}
