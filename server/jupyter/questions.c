/* Completion, inspection and the like, which the kernel answers between cells. */
#include "base/utf8.h"
#include "server/jupyter/channel.h"
#include "server/jupyter/verbs.h"

/* Asking */

static void on_answer(struct query_to_kernel *query, struct slice json, const struct error *err)
{
    struct call *call = CONTAINER_OF(query, struct call, query);
    call->failed = err != NULL;
    if (err != NULL)
        call->error = *err;
    buffer_add(&call->answer, json);
    call->working = false;
    channel_wake(call->channel);
}

void questions_ask(struct call *call, json_t *question, call_step *then)
{
    OWNED_JSON owned = question;
    call->step = then;
    call->query.done = on_answer;
    call->working =
        session_check_open(call->session, &call->error) &&
        query_ask(&call->query, &call->session->kernel, json_incref(owned), &call->error);
    call->failed = !call->working;
}

/* Answering. What the kernel says is a stranger's, so each field is held to its type. */

static json_t *text_in(const json_t *object, const char *name)
{
    json_t *value = json_object_get(object, name);
    return json_is_string(value) ? json_incref(value) : json_string("");
}

static json_int_t position_in(const json_t *object, const char *name)
{
    double number = json_number_value(json_object_get(object, name));
    return number > 0 && number < INT32_MAX ? (json_int_t)number : 0;
}

static json_t *describe_completions(const json_t *answer)
{
    const json_t *found = json_object_get(answer, "matches");
    json_int_t start = position_in(answer, "start");
    json_int_t end = position_in(answer, "end");
    json_t *matches = json_array();
    json_t *types = json_array();
    for (size_t i = 0; i < json_array_size(found); i++) {
        const json_t *match = json_array_get(found, i);
        json_array_append_new(matches, text_in(match, "text"));
        json_array_append_new(types,
                              json_pack("{s:I, s:I, s:o, s:o}", "start", start, "end", end, "text",
                                        text_in(match, "text"), "type", text_in(match, "type")));
    }
    // clang-format off
    return json_pack("{s:s, s:o, s:I, s:I, s:{s:o}}",
        "status", "ok",
        "matches", matches,
        "cursor_start", start,
        "cursor_end", end,
        "metadata", "_jupyter_types_experimental", types);
    // clang-format on
}

static json_t *describe_object(const json_t *answer)
{
    bool found = json_is_true(json_object_get(answer, "found"));
    // clang-format off
    return json_pack("{s:s, s:b, s:{s:o*}, s:{}}",
        "status", "ok",
        "found", found,
        "data", "text/plain", found ? text_in(answer, "text") : NULL,
        "metadata");
    // clang-format on
}

static json_t *describe_completeness(const json_t *answer)
{
    json_t *status = text_in(answer, "status");
    bool incomplete = strcmp(json_string_value(status), "incomplete") == 0;
    return json_pack("{s:o, s:o*}", "status", status, "indent",
                     incomplete ? text_in(answer, "indent") : NULL);
}

static void write_reply(struct call *call)
{
    OWNED_JSON answer =
        call->failed ? NULL : fields_parse(buffer_slice(&call->answer), &call->error);
    if (answer != NULL)
        call_reply(call, call->describe(answer));
    else
        call_refuse(call);
}

static bool reply(struct call *call)
{
    call_write(call, call->answer.length, write_reply);
    return true;
}

static bool ask_about_code(struct call *call, const char *task, bool has_cursor, bool has_detail)
{
    const struct fields fields = call_fields(call);
    const char *code = "";
    if (!fields_text(&fields, "code", &code) ||
        (strlen(code) > QUESTION_BYTES &&
         !fail(&call->error, ERROR_TOO_LARGE, "`content.code` is over %zu bytes", QUESTION_BYTES)))
        return call_refuse(call);

    int64_t cursor = (int64_t)utf8_count(slice_of(code));
    int64_t detail = 0;
    if (!fields_whole(&fields, "cursor_pos", 0, INT32_MAX, &cursor) ||
        !fields_whole(&fields, "detail_level", 0, 1, &detail))
        return call_refuse(call);
    // clang-format off
    questions_ask(call, json_pack("{s:s, s:s, s:o*, s:o*}",
        "task", task,
        "code", code,
        "cursor", has_cursor ? json_integer(cursor) : NULL,
        "detail", has_detail ? json_integer(detail) : NULL), reply);
    // clang-format on
    return true;
}

bool questions_complete(struct call *call)
{
    call->describe = describe_completions;
    return ask_about_code(call, "complete", true, false);
}

bool questions_inspect(struct call *call)
{
    call->describe = describe_object;
    return ask_about_code(call, "explain", true, true);
}

bool questions_is_complete(struct call *call)
{
    call->describe = describe_completeness;
    return ask_about_code(call, "is_complete", false, false);
}
