/*
 * An execution's messages, through to its reply. So that mutations mostly stay well formed, the
 * input is text: a byte for the cap, then messages with ";" between. A message is a letter for its
 * type, and fields with "|" between: "#" starts a number, "=" raw bytes, and all else is bytes.
 */
#include <sys/param.h>

#include "base/utf8.h"
#include "server/api/render.h"
#include "server/session/verdict.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/jansson_limits.h"

/* Under a cap too small for it, the marker comes on top. */
enum { MARKER_CHARS = 44 };

static void put_field(struct buffer *out, struct slice field)
{
    OWNED_STRING text = xstrndup(field.data, field.length);
    if (text[0] == '#')
        wire_put_number(out, strtoull(text + 1, NULL, 10));
    else if (text[0] == '=')
        buffer_add(out, slice_from(field, 1));
    else
        wire_put_bytes(out, field);
}

static bool take(struct execution *execution, struct slice message)
{
    struct slice letter = slice_split(&message, '|');
    unsigned type = letter.length > 0 ? (unsigned char)letter.data[0] % 32 : 0;
    OWNED_BUFFER fields = { 0 };
    while (message.length > 0)
        put_field(&fields, slice_split(&message, '|'));
    return type < MESSAGE_TYPE_COUNT &&
           execution_admit(execution, type) >= (int64_t)fields.length &&
           execution_take(execution, type, &(struct wire){ .rest = buffer_slice(&fields) });
}

static struct slice text_in(json_t *object, const char *name)
{
    json_t *value = json_object_get(object, name);
    return json_is_string(value)
               ? (struct slice){ json_string_value(value), json_string_length(value) }
               : slice_of("");
}

static void require_capped(json_t *object, const char *name, size_t cap)
{
    require(utf8_count(text_in(object, name)) <= cap + (cap / 2 < MARKER_CHARS ? MARKER_CHARS : 0));
}

static void check_stream(json_t *reply, const char *name, size_t cap)
{
    OWNED_BUFFER joined = { 0 };
    size_t i;
    json_t *output;
    json_array_foreach (json_object_get(reply, "outputs"), i, output)
        if (slice_is(text_in(output, "name"), name))
            buffer_add(&joined, text_in(output, "text"));
    require(slice_equal(buffer_slice(&joined), text_in(reply, name)));
    require_capped(reply, name, cap);
}

static void check_reply(json_t *reply, const struct execution *execution)
{
    size_t cap = execution->request.max_output_chars;
    require(slice_is(text_in(reply, "status"), verdict_status_name(execution->status)));
    check_stream(reply, "stdout", cap);
    check_stream(reply, "stderr", cap);
    require_capped(reply, "result", cap);
    require_capped(json_object_get(reply, "error"), "traceback", cap);
    require(json_array_size(json_object_get(reply, "artifacts")) <= (size_t)limits.max_artifacts);

    size_t i;
    size_t displays = 0;
    json_t *output;
    json_array_foreach (json_object_get(reply, "outputs"), i, output) {
        displays += slice_is(text_in(output, "output_type"), "display_data");
        require_capped(json_object_get(output, "data"), "text/plain", cap);
    }
    require(displays <= (size_t)limits.max_displays);
}

static void fuzz(struct slice input)
{
    if (input.length == 0)
        return;
    limits.kept_output_bytes = 16;
    limits.max_displays = limits.max_artifacts = 3;
    limits.max_display_bytes = 200;
    limits.max_cell_display_bytes = 400;

    struct error err;
    const struct execution_request request = {
        .code = slice_of(""),
        .manner = MANNER_LISTENS,
        .max_output_chars = 1 + (unsigned char)input.data[0],
    };
    struct execution *execution = execution_new(&request, &err);
    execution->count = 1;
    for (input = slice_from(input, 1); input.length > 0;)
        if (!take(execution, slice_split(&input, ';')))
            break;

    OWNED_SETTINGS settings = settings_default();
    OWNED_BUFFER text = { 0 };
    verdict_give(execution, &(struct circumstances){ .settings = &settings });
    char base_url[] = "http://localhost";
    render_execution(execution, &(struct view){ .links.base_url = base_url, .session = "id" },
                     &text);
    json_error_t cause;
    OWNED_JSON reply = json_loadb(text.data, text.length, ANY_JSON, &cause);
    require(reply != NULL || beyond_jansson(&cause));
    if (reply != NULL)
        check_reply(reply, execution);
    execution_unref(execution);
}
