#include "server/jupyter/message.h"

#include <arpa/inet.h>

#include "base/clock.h"
#include "base/hex.h"
#include "server/json/text.h"

/* Every message that answers a request repeats its header. */
enum { MOST_HEADER_BYTES = 4096, MESSAGE_ID_DIGITS = 32 };

static size_t word_at(struct slice bytes, size_t index)
{
    uint32_t word = 0;
    if (bytes.length / sizeof word > index)
        memcpy(&word, bytes.data + index * sizeof word, sizeof word);
    return ntohl(word);
}

/* A count of parts, and where each starts. The first is the JSON; only widgets use the others. */
static bool find_first_part(struct slice *bytes, struct error *err)
{
    size_t count = word_at(*bytes, 0);
    size_t start = word_at(*bytes, 1);
    size_t end = count > 1 ? word_at(*bytes, 2) : bytes->length;
    if (count == 0 || start / sizeof(uint32_t) <= count || start > end || end > bytes->length)
        return fail(err, ERROR_INVALID_REQUEST,
                    "a binary message must start with a table of its parts; send JSON as text");
    *bytes = (struct slice){ bytes->data + start, end - start };
    return true;
}

static bool read_header(struct incoming *incoming, json_t *header, struct error *err)
{
    if (!fields_text(&(struct fields){ header, "header.", err }, "msg_type", &incoming->type))
        return false;
    if (incoming->type == NULL)
        return fail(err, ERROR_INVALID_REQUEST, "the message has no `header.msg_type`");
    incoming->header = json_dumps(header, JSON_COMPACT);
    return (incoming->header != NULL && strlen(incoming->header) <= MOST_HEADER_BYTES) ||
           fail(err, ERROR_TOO_LARGE, "`header` is over %d bytes", MOST_HEADER_BYTES);
}

/* A tree can take far more than its text. */
static size_t weigh(json_t *value)
{
    enum { VALUE_BYTES = 256 };
    size_t bytes = VALUE_BYTES + json_string_length(value);
    const char *key;
    size_t index;
    json_t *member;
    json_object_foreach (value, key, member)
        bytes += strlen(key) + weigh(member);
    json_array_foreach (value, index, member)
        bytes += weigh(member);
    return bytes;
}

bool incoming_parse(struct incoming *incoming, struct slice bytes, bool binary, struct error *err)
{
    if ((binary && !find_first_part(&bytes, err)) ||
        (incoming->json = fields_parse(bytes, err)) == NULL)
        return false;

    const struct fields fields = { incoming->json, "", err };
    const char *channel = "shell";
    json_t *header = NULL;
    if (!fields_object(&fields, "header", &header) || !read_header(incoming, header, err) ||
        !fields_object(&fields, "content", &incoming->content) ||
        !fields_text(&fields, "channel", &channel))
        return false;
    incoming->on_control = strcmp(channel, "control") == 0;
    incoming->bytes = weigh(incoming->json);
    return true;
}

void incoming_drop(struct incoming *incoming)
{
    json_decref(incoming->json);
    free(incoming->header);
    *incoming = (struct incoming){ 0 };
}

/* The envelope ends inside the header. Many clients read the id and the type outside it. */
static struct message *begin_with(struct slice envelope, const char *channel, const char *type)
{
    char id[MESSAGE_ID_DIGITS + 1];
    char date[CLOCK_TEXT_BYTES];
    random_hex(id, MESSAGE_ID_DIGITS);
    clock_format(clock_wall_ms(), date);
    OWNED_BUFFER naming = { 0 };
    buffer_printf(&naming, "\"msg_id\":\"%s\",\"msg_type\":", id);
    jtext_quote(&naming, slice_of(type));

    struct message *message = xcalloc(1, sizeof *message);
    message->references = 1;
    message->envelope_bytes = envelope.length;
    message->is_broadcast = strcmp(channel, "iopub") == 0;
    message->is_output = message->is_broadcast && strcmp(type, "status") != 0;
    buffer_add(&message->text, envelope);
    buffer_printf(&message->text,
                  "\"username\":\"warmcell\",\"version\":\"" PROTOCOL_VERSION "\",\"date\":\"%s\","
                  "%s},%s,\"channel\":\"%s\",\"metadata\":{},\"buffers\":[],\"content\":",
                  date, naming.data, naming.data, channel);
    return message;
}

struct message *message_begin(const char *session_id, const char *parent, const char *channel,
                              const char *type)
{
    OWNED_STRING envelope =
        xasprintf("{\"parent_header\":%s,\"header\":{\"session\":\"%s\",", parent, session_id);
    return begin_with(slice_of(envelope), channel, type);
}

void message_seal(struct message *message)
{
    buffer_puts(&message->text, "}");
}

void message_put_notice(struct buffer *content, const char *sentence)
{
    OWNED_STRING line = xasprintf("[warmcell: %s]\n", sentence);
    buffer_puts(content, "{\"name\":\"stderr\",\"text\":");
    jtext_quote(content, slice_of(line));
    buffer_puts(content, "}");
}

struct message *message_in_place_of(const struct message *lost, const char *sentence)
{
    struct message *message =
        begin_with((struct slice){ lost->text.data, lost->envelope_bytes }, "iopub", "stream");
    message->is_output = false;
    message_put_notice(&message->text, sentence);
    message_seal(message);
    return message;
}

struct message *message_ref(struct message *message)
{
    message->references++;
    return message;
}

void message_unref(struct message *message)
{
    if (--message->references > 0)
        return;
    buffer_drop(&message->text);
    free(message);
}
