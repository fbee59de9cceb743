/* SendInput and StreamInput. Both wait for as long as the command is slow to read. */
#include <nettle/base64.h>
#include <sys/param.h>

#include "base/clock.h"
#include "server/e2b/connect.h"
#include "server/e2b/connect_reader.h"
#include "server/e2b/process.h"
#include "server/e2b/process_table.h"
#include "server/http/reply.h"
#include "server/json/base64.h"
#include "server/session/steering.h"

enum { PIECE_CHARS = 64 * 1024, FIRST_WAIT_MS = 2, LONGEST_WAIT_MS = 200 };

struct input {
    struct request *request;
    struct execution *execution; /* A reference, or NULL until a stream has named it. */
    json_t *encoded;             /* The string that is being passed on, or NULL. */
    size_t sent_chars;
    struct timer retry;
    int64_t wait_ms;
    int64_t deadline_us; /* Or 0. */
    struct connect_reader reader;
};

static struct input *input_new(struct request *request)
{
    struct input *input = xcalloc(1, sizeof *input);
    int64_t timeout_ms = connect_timeout_ms(request);
    input->request = request;
    input->deadline_us = timeout_ms > 0 ? clock_now_us() + timeout_ms * 1000 : 0;
    return input;
}

static void input_free(struct input *input)
{
    timer_stop(&input->retry);
    if (input->execution != NULL)
        execution_unref(input->execution);
    json_decref(input->encoded);
    free(input);
}

static bool choose_process(struct input *input, const struct session *sandbox, json_t *message,
                           struct error *err)
{
    const struct process *process = process_table_find_running(sandbox, message, err);
    if (process != NULL)
        input->execution = execution_ref(process->execution);
    return process != NULL;
}

static bool read_input(struct input *input, json_t *message, struct error *err)
{
    bool has_terminal = input->execution->request.terminal.columns != 0;
    const char *name = has_terminal ? "pty" : "stdin";
    struct fields given = { NULL, "input.", err };
    const char *text = NULL;
    if (!fields_object(&(struct fields){ message, "", err }, "input", &given.object) ||
        !fields_text(&given, name, &text))
        return false;
    if (text == NULL)
        return fail(err, ERROR_INVALID_REQUEST, "this process has %s terminal, so send `input.%s`",
                    has_terminal ? "a" : "no", name);
    if (!base64_is_valid(slice_of(text)))
        return fail(err, ERROR_INVALID_REQUEST, "`input.%s` must be base64, with padding", name);
    input->encoded = json_incref(json_object_get(given.object, name));
    input->sent_chars = 0;
    return true;
}

static enum connect_answer wait_for_room(struct input *input, timer_handler *retry,
                                         struct error *err)
{
    if (input->request->hung_up ||
        (input->deadline_us > 0 && clock_now_us() > input->deadline_us)) {
        error_set(err, ERROR_CONFLICT, "the process did not read its input in time");
        return CONNECT_REFUSED;
    }
    input->wait_ms = MIN(FIRST_WAIT_MS + 2 * input->wait_ms, LONGEST_WAIT_MS);
    timer_start(&input->retry, input->wait_ms, retry);
    return CONNECT_LATER;
}

/* Passes on as much as the command has room for. `retry` follows a CONNECT_LATER. */
static enum connect_answer pour(struct input *input, timer_handler *retry, struct error *err)
{
    static uint8_t piece[BASE64_DECODE_LENGTH(PIECE_CHARS)];
    const char *text = json_string_value(input->encoded);
    size_t length = json_string_length(input->encoded);
    if (!execution_is_live(input->execution)) {
        error_set(err, ERROR_EXECUTION_NOT_FOUND, "the process ended before it read this input");
        return CONNECT_REFUSED;
    }
    while (input->sent_chars < length) {
        size_t chars = MIN(length - input->sent_chars, PIECE_CHARS);
        size_t bytes = 0;
        struct base64_decode_ctx decoder;
        base64_decode_init(&decoder);
        if (!base64_decode_update(&decoder, &bytes, piece, chars, text + input->sent_chars)) {
            error_set(err, ERROR_INVALID_REQUEST, "the input's base64 ends badly");
            return CONNECT_REFUSED;
        }
        if (!steering_input(input->execution, (struct slice){ (char *)piece, bytes }, err))
            return err->kind == ERROR_QUEUE_FULL ? wait_for_room(input, retry, err)
                                                 : CONNECT_REFUSED;
        input->sent_chars += chars;
        input->wait_ms = 0;
    }
    json_decref(input->encoded);
    input->encoded = NULL;
    return CONNECT_TAKEN;
}

/* SendInput */

static void send_more(struct timer *timer)
{
    struct input *input = CONTAINER_OF(timer, struct input, retry);
    struct request *request = input->request;
    struct error err;
    enum connect_answer answer = pour(input, send_more, &err);
    if (answer == CONNECT_LATER)
        return;
    if (answer == CONNECT_TAKEN)
        reply_json(request, 200, json_object());
    else
        reply_error(request, &err);
    input_free(input);
}

void process_send_input(struct request *request, struct session *sandbox)
{
    struct error err;
    struct input *input = input_new(request);
    if (choose_process(input, sandbox, request->json, &err) &&
        read_input(input, request->json, &err) &&
        budget_hold(&request->charge, json_string_length(input->encoded), &err)) {
        send_more(&input->retry);
        return;
    }
    reply_error(request, &err);
    input_free(input);
}

/* StreamInput */

static void read_on(struct timer *timer)
{
    connect_read_on(&CONTAINER_OF(timer, struct input, retry)->reader);
}

static bool read_event(struct input *input, json_t *message, struct error *err)
{
    const struct request *request = input->request;
    const struct fields fields = { message, "", err };
    json_t *start = NULL;
    json_t *data = NULL;
    struct session *sandbox;
    if (!fields_object(&fields, "start", &start) || !fields_object(&fields, "data", &data))
        return false;
    if ((start != NULL) != (input->execution == NULL))
        return fail(err, ERROR_INVALID_REQUEST, "the first message, and no other, must be `start`");
    if (start != NULL)
        return request->door->find(request, &sandbox, err) &&
               choose_process(input, sandbox, start, err);
    return data == NULL || read_input(input, data, err);
}

static enum connect_answer take_event(struct connect_reader *reader, json_t *message,
                                      struct error *err)
{
    struct input *input = CONTAINER_OF(reader, struct input, reader);
    if (input->encoded == NULL && !read_event(input, message, err))
        return CONNECT_REFUSED;
    return input->encoded != NULL ? pour(input, read_on, err) : CONNECT_TAKEN;
}

static void on_stream_read(struct connect_reader *reader, bool whole)
{
    if (whole)
        connect_reply_empty(reader->request);
    input_free(CONTAINER_OF(reader, struct input, reader));
}

void process_stream_input(struct request *request, struct session *sandbox)
{
    struct input *input = input_new(request);
    input->reader = (struct connect_reader){ .take = take_event, .done = on_stream_read };
    connect_read(&input->reader, request);
}
